"""Words as rows of a table of GloVe vectors."""

import zlib
from collections.abc import Iterable, Sequence

from robustqa.item import BLANK
from robustqa.language.text import split_words

NOTHING, GAP = 0, 1  # the rows for padding and for the blank
# An unknown word gets one of these random rows by its hash, so that unknown options do not all tie.
UNKNOWN_ROWS = 2048
FIRST_WORD = 2 + UNKNOWN_ROWS


class Words:
    def __init__(self, known: Sequence[str]) -> None:
        self.known = list(known)
        self._rows = {word: row for row, word in enumerate(known, FIRST_WORD)} | {BLANK: GAP}

    def _row(self, word: str) -> int:
        row = self._rows.get(word) or self._rows.get(word.lower())
        return row or 2 + zlib.crc32(word.lower().encode(errors="replace")) % UNKNOWN_ROWS

    def rows(self, words: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self._row, words))

    def ids(self, text: str) -> tuple[int, ...]:
        return self.rows(split_words(text))

    def show(self, ids: Sequence[int]) -> str:
        names = {NOTHING: "", GAP: BLANK}
        return repr(
            " ".join(self.known[row - FIRST_WORD] if row >= FIRST_WORD else names.get(row, "<?>") for row in ids)
        )
