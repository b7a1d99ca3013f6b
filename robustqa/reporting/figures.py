"""How figures are spelt in every report."""

from robustqa.evaluation.results import Interval

SIGNIFICANCE = 0.05
NOTHING = "-"


def percent(fraction: float | None) -> str:
    return NOTHING if fraction is None else f"{fraction:.1%}"


def points(fraction: float) -> str:
    return f"{round(100 * fraction, 1) + 0.0:.1f}"  # adding 0.0 turns -0.0 into 0.0


def with_interval(fraction: float, interval: Interval) -> str:
    return f"{points(fraction)} [{points(interval[0])}, {points(interval[1])}]"


def p_value(value: float | None) -> str:
    return NOTHING if value is None else "<.001" if value < 0.001 else f"{value:.3f}".removeprefix("0")


def is_significant(value: float | None) -> bool:
    return value is not None and value < SIGNIFICANCE
