"""The report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from robustqa.display import one_line
from robustqa.evaluation.run import Run
from robustqa.reporting.content import COLUMNS, CONFIDENCE_COLUMNS, Row, Section, legends, sections, warnings
from robustqa.reporting.flips import Flip

# Besides markup: what would start a list or a heading, and what would make a bare address a link.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#@]|^[-+=]|(?<=^\d)[.)](?= )|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _flip(flip: Flip) -> str:
    body = "\n".join(f"{line.sign} {line.text}" + (f"  ({line.note})" if line.note else "") for line in flip.lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{escape(one_line(f'{flip.attack}, item {flip.id}'))}:\n\n{fence}diff\n{body}\n{fence}"


def _table(headings: Sequence[str], rows: Iterable[Row]) -> str:
    table = [_row(headings), _row([":--", *["--:"] * (len(headings) - 1)])]
    for (attack, accuracy, drop, *rest), alarming in rows:
        table.append(_row([escape(attack), accuracy, f"**{drop}**" if alarming else drop, *rest]))
    return "\n".join(table)


def _blocks(section: Section) -> Iterator[str]:
    yield f"## {escape(section.title)}"
    yield escape(section.details)
    yield _table(COLUMNS, section.rows)
    yield "\n".join(f"- {escape(sentence)}" for sentence in section.findings)
    if section.confidence:
        yield _table(CONFIDENCE_COLUMNS, section.confidence)
    if section.flips:
        yield "### Worst flips"
        yield from map(_flip, section.flips)


def to_markdown(run: Run) -> str:
    made = sections(run)
    blocks = ["# Robustness report", *(f"> {escape(warning)}" for warning in warnings(run)), *legends(made)]
    blocks += [block for section in made for block in _blocks(section)]
    return "\n\n".join(blocks) + "\n"
