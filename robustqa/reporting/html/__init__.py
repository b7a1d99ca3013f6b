"""The report as one HTML file that works offline. Only the item browser needs JavaScript."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from robustqa.display import counted, printable
from robustqa.evaluation.run import Run
from robustqa.reporting import content, figures
from robustqa.reporting.html import groups, plots
from robustqa.reporting.html.answers import read_answers
from robustqa.reporting.html.browser import item_browser
from robustqa.reporting.html.panels import boards_of

_SCRIPTS = ("edits.js", "row.js", "browser.js")


def _asset(name: str) -> str:
    return (files(__name__) / "assets" / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def to_html(run: Run, by: str | None = None) -> str:
    """`by` names a column of the data to break accuracy down by."""
    environment = Environment(
        loader=PackageLoader(__name__, "assets"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": figures.percent, "points": figures.points, "counted": counted}
    environment.globals |= {"content": content, "SHARES": plots.SHARES}

    boards, answers = boards_of(run.results), read_answers(run)
    browser = item_browser(run.results, answers)
    script = "\n".join(map(_asset, _SCRIPTS)) if browser else ""
    page = environment.get_template("report.html").render(
        results=run.results,
        warnings=content.warnings(run),
        boards=boards,
        drop_axis=plots.drop_axis([*run.results.cells, *run.results.contrasts]),
        charts=[],
        by=by,
        by_column=[],
        by_role=groups.by_role(run.results, answers),
        by_length=groups.by_length(run.results, answers),
        by_position=groups.by_position(run.results, answers),
        browser=browser,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    return page + "\n"
