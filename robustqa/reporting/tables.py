"""A table of plain text, which Markdown and LaTeX each escape and lay out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from robustqa.reporting.content import Row


class Strong(str):
    """A cell to be shown in bold."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    wordy: Collection[int] = (0,)  # the columns of words, set to the left; the others hold figures

    @classmethod
    def of(cls, columns: Sequence[str], rows: Iterable[Row]) -> "Table":
        """An alarming row has its drop in bold."""
        drop = next((place for place, column in enumerate(columns) if place and column.startswith("drop")), None)
        return cls(
            columns,
            [
                [
                    Strong(cell) if cell and row.alarming and place == drop else cell
                    for place, cell in enumerate(row.cells)
                ]
                for row in rows
            ],
        )

    def trimmed(self, only: Collection[str] | None = None) -> "Table":
        """Without its empty columns, and those that `only` does not name."""
        named = (place for place, column in enumerate(self.columns) if only is None or column in only)
        kept = [place for place in named if any(row[place] for row in self.rows)]
        return Table(
            [self.columns[place] for place in kept],
            [[row[place] for place in kept] for row in self.rows],
            [new for new, old in enumerate(kept) if old in self.wordy],
        )
