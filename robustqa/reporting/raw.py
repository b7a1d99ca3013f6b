"""The report as JSON: the run's results, and any breakdown of them."""

from dataclasses import asdict

from robustqa.evaluation.run import Run
from robustqa.reporting.breakdown import break_down
from robustqa.storage import readable_json


def to_json(run: Run, by: str | None = None) -> str:
    table = run.results.model_dump(mode="json")
    if by is not None:
        table["breakdowns"] = list(map(asdict, break_down(run.results, by)))
    return readable_json(table).replace("##", r"#\u0023") + "\n"  # the same text, but no command in a CI log
