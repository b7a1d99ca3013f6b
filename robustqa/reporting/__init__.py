"""Reports, made from a run's files alone. Nothing here imports torch."""

from collections.abc import Callable
from os import PathLike

from robustqa.errors import SpecError, suggest
from robustqa.evaluation.run import Run, load_run
from robustqa.reporting.markdown import to_markdown
from robustqa.reporting.terminal import to_plain_text

_WRITERS: dict[str, Callable[[Run], str]] = {
    "terminal": to_plain_text,
    "markdown": to_markdown,
    "json": lambda run: run.results.to_json() + "\n",
}


def report(run: Run | str | PathLike[str], format: str = "terminal") -> str:
    """The report of a run, or of its folder, as "terminal" text, "markdown" or "json"."""
    if format not in _WRITERS:
        raise SpecError(f"unknown format {format!r}; {suggest(format, _WRITERS)}")
    return _WRITERS[format](run if isinstance(run, Run) else load_run(run))
