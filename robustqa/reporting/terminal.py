"""The report for a terminal, laid out for 80 columns. All text goes in as `Text`, so none is read as markup."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from robustqa.display import one_line
from robustqa.evaluation.run import Run
from robustqa.reporting.content import COLUMNS, CONFIDENCE_COLUMNS, Row, legends, sections, warnings
from robustqa.reporting.diffs import DiffLine

BAR_WIDTH = 50
_SIGN_STYLES = {" ": "", "-": "red", "+": "green"}


def hanging(lines: Iterable[tuple[Text, Text]]) -> Table:
    """Lines that wrap beside their mark, not under it."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for mark, text in lines:
        grid.add_row(mark, text)
    return grid


def bars(counts: Mapping[str, int]) -> Table:
    grid = Table.grid(Column(justify="right"), Column(justify="right"), Column(), padding=(0, 1))
    for name, count in counts.items():
        grid.add_row(name, f"{count:,}", Text("█" * math.ceil(BAR_WIDTH * count / max(counts.values())), "cyan"))
    return grid


def show_diff(heading: str, lines: Iterable[DiffLine]) -> Iterator[RenderableType]:
    def marked(line: DiffLine) -> tuple[Text, Text]:
        style = _SIGN_STYLES[line.sign]
        return Text(line.sign, style), Text.assemble(
            (line.text, style), (f"  ({line.note})" if line.note else "", "bold")
        )

    yield Text(one_line(heading), "dim")
    yield Padding(hanging(map(marked, lines)), (0, 0, 1, 0), expand=False)


def _table(headings: Sequence[str], rows: Sequence[Row]) -> Table:
    """Columns of figures have a fixed width, so only the attack's name, or a phrase in place of figures, wraps."""
    columns = list(zip(headings, *(row.cells for row in rows), strict=True))
    names, *figures = (column for column in columns if any(column[1:]))
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    table.add_column(names[0], overflow="fold")
    for heading, *cells in figures:
        width = max(len(heading), *(len(cell) for cell in cells if not cell[:1].isalpha()))
        table.add_column(heading, justify="right", width=width + 1)
    for place, row in enumerate(rows, 1):
        table.add_row(
            *(Text(column[place]) for column in (names, *figures)), style="bold red" if row.alarming else None
        )
    return table


def renderables(run: Run) -> Iterator[RenderableType]:
    for warning in warnings(run):
        yield Text(warning, "bold red")
    made = sections(run)
    for section in made:
        yield Text(section.title, "bold")
        yield Text(section.details, "dim")
        yield Padding(_table(COLUMNS, section.rows), (1, 0), expand=False)
        yield hanging((Text("•"), Text(sentence)) for sentence in section.findings)
        if section.confidence:
            yield Padding(_table(CONFIDENCE_COLUMNS, section.confidence), (1, 0, 0, 0), expand=False)
        yield Text()
    for legend in legends(made):
        yield Text(legend + "\n", "dim")
    for section in made:
        if section.flips:
            yield Text(f"Worst flips: {section.title}\n", "bold")
        for flip in section.flips:
            yield from show_diff(f"{flip.attack}, item {flip.id}", flip.lines)


def rendered(parts: Iterable[RenderableType], console: Console) -> str:
    """Without the spaces that rich pads its lines with, which clutter logs and files."""
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    return re.sub(r"(?m) +$", "", capture.get())


def to_plain_text(run: Run) -> str:
    console = Console(width=80, color_system=None, force_jupyter=False)
    return rendered(renderables(run), console).rstrip() + "\n"
