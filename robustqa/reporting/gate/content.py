"""What a comparison says, apart from how any format shows it. All of it is plain text, on one line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import TypeVar

from robustqa.display import counted, one_line
from robustqa.reporting import figures
from robustqa.reporting.content import Row
from robustqa.reporting.gate.comparison import Comparison, Limit
from robustqa.reporting.gate.judging import WORST_CASE, Change, DropChange
from robustqa.reporting.gate.pairing import Pair
from robustqa.reporting.gate.wording import first_few, in_points, set_points

COLUMNS = ("attack", "baseline", "candidate", "change [95% CI]", "p", "lost", "gained", "gate")
LEGEND = (
    "change: the candidate's accuracy minus the baseline's, in points. p: one-sided paired test for a fall, "
    "Holm-corrected. lost, gained: items whose credit fell or rose. "
    "unsure: a fall above the tolerated one, which may be chance. An ablation is not gated."
)
QUESTIONS_QUOTED, QUESTION_WIDTH = 3, 120
_MARKS = {"failed": "FAIL", "unclear": "unsure", "passed": "ok", "not gated": figures.NOTHING}

Finding = TypeVar("Finding", Change, DropChange, Limit)


@dataclass(frozen=True)
class Section:
    """One model on one data set."""

    title: str
    details: str
    rows: list[Row]
    findings: list[str]
    items: list[str]


def belonging_to(pair: Pair, findings: Sequence[Finding]) -> list[Finding]:
    return [one for one in findings if (one.dataset, one.model) == (pair.dataset, pair.model)]


def title(one: Pair | Change | Limit) -> str:
    return one_line(f"{one.model} on {one.dataset}")


def _subject(attack: str) -> str:
    return {"clean": "Clean accuracy", WORST_CASE: "Worst-case accuracy"}.get(attack, f"Accuracy under {attack}")


def change_finding(one: Change, max_drop: float) -> str:
    if not one.change:
        return one_line(f"{_subject(one.attack)} stayed at {figures.percent(one.candidate)}.")
    size = in_points(abs(one.change), max_drop if one.verdict in ("failed", "unclear") else None)
    test = "" if one.p_holm is None or one.change > 0 else f" (p {figures.p_value(one.p_holm)})"
    return one_line(
        f"{_subject(one.attack)} {'rose' if one.change > 0 else 'fell'} by {size} points, "
        f"from {figures.percent(one.baseline)} to {figures.percent(one.candidate)}{test}."
    )


def limit_finding(one: Limit) -> str:
    figure = in_points(one.figure, None if one.passed else one.limit)
    if one.key == "min_accuracy":
        standing = "which meets" if one.passed else "below"
        return one_line(f"{_subject(one.attack)} is {figure}%, {standing} the floor of {100 * one.limit:g}%.")
    standing = "within" if one.passed else "above"
    return one_line(f"The drop under {one.attack} is {figure} points, {standing} the ceiling of {100 * one.limit:g}.")


def drop_finding(one: DropChange) -> str:
    size = "smaller than" if one.change < 0 else "larger than"
    verdict = size if figures.is_significant(one.p_holm) else "not clearly different from"
    return one_line(
        f"The drop under {one.attack} is {verdict} the baseline's: "
        f"{figures.points(one.candidate)} points against {figures.points(one.baseline)}, "
        f"a change of {figures.with_interval(one.change, one.change_ci)}, p {figures.p_value(one.p_holm)}."
    )


def failures(comparison: Comparison) -> list[str]:
    falls = [one for one in comparison.changes if one.verdict == "failed"]
    found = [f"{title(one)}: {change_finding(one, comparison.max_drop)}" for one in falls]
    return found + [f"{title(one)}: {limit_finding(one)}" for one in comparison.limits if not one.passed]


def summary(comparison: Comparison) -> str:
    verdicts = [one.verdict for one in comparison.changes if one.verdict != "not gated"]
    failed, unclear = verdicts.count("failed"), verdicts.count("unclear")
    clearly = "clearly " if (failed or unclear) and not comparison.strict else ""
    opening = f"{failed or 'None'} of {len(verdicts)} accuracies" if len(verdicts) > 1 else "Accuracy"
    verb = f"{clearly}fell" if failed or len(verdicts) > 1 else f"did not {clearly}fall"
    sentences = [f"{opening} {verb} by more than {set_points(comparison.max_drop)}."]
    if unclear:
        sentences.append(f"{counted(unclear, 'other fall' if failed else 'fall')} of that size may be chance.")
    if comparison.limits:
        held = sum(one.passed for one in comparison.limits)
        sentences.append(f"The candidate meets {held} of the suite's {counted(len(comparison.limits), 'limit')}.")
    return " ".join(sentences)


def item_lines(one: Change, comparison: Comparison, shown: int | None) -> Iterator[str]:
    for name, ids in (("lost", one.lost), ("gained", one.gained)):
        if ids:
            yield one_line(f"{one.attack}, {name}: {first_few(ids, shown)}")
        for item in ids[: min(shown or QUESTIONS_QUOTED, QUESTIONS_QUOTED)]:
            question = comparison.questions.get((one.dataset, item))
            if question and name == "lost" and one.verdict == "failed":
                yield one_line(f"item {item}: {shorten(question, QUESTION_WIDTH, placeholder=' …')}")


def revision_lines(comparison: Comparison, shown: int | None) -> Iterator[str]:
    for one in comparison.revisions:
        lists = " ".join(f"{len(ids):,} {name}: {first_few(ids, shown)}." for name, ids in one.lists.items())
        yield one_line(f"{one.dataset} is compared on {counted(one.shared, 'shared item')}. {lists}")


def _row(one: Change) -> Row:
    accuracies = figures.percent(one.baseline), figures.percent(one.candidate)
    test = figures.with_interval(one.change, one.change_ci), figures.p_value(one.p_holm)
    items = f"{len(one.lost):,}", f"{len(one.gained):,}"
    return Row((one_line(one.attack), *accuracies, *test, *items, _MARKS[one.verdict]), one.verdict == "failed")


def findings(pair: Pair, comparison: Comparison) -> Iterator[str]:
    yield from map(drop_finding, belonging_to(pair, comparison.drops))
    for cell in pair.cells[1:]:
        if cell.idle:
            yield one_line(f"{cell.attack} did not reach the model in both runs, so its drops are not compared.")
    if attacks := [cell.attack for cell in pair.cells if cell.kind == "attack"]:
        yield one_line(f"The worst case is under {' and '.join(attacks)}.")


def sections(comparison: Comparison, shown: int | None) -> Iterator[Section]:
    """`shown` is how many ids a list may have; None for all."""
    for pair in comparison.pairs:
        changes = belonging_to(pair, comparison.changes)
        against = "" if pair.baseline_model == pair.model else f", against {pair.baseline_model}"
        yield Section(
            title=title(pair),
            details=one_line(counted(len(pair.ids), "item") + against),
            rows=list(map(_row, changes)),
            findings=[*findings(pair, comparison), *map(limit_finding, belonging_to(pair, comparison.limits))],
            items=[line for one in changes for line in item_lines(one, comparison, shown)],
        )
