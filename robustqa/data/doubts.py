"""Warns of readings that may be wrong, and names the key that settles each."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from robustqa.data.answers import infer_base
from robustqa.data.columns import Columns
from robustqa.data.layouts import Draft
from robustqa.data.rows import Place

logger = logging.getLogger(__name__)

_ROW_NUMBER = re.compile(r"\s*(q|question|no\.?|#)? ?[0-9]+[.)]?\s*", re.IGNORECASE)
_FILES_SHOWN = 3


def warn_of_doubts(drafts: Iterable[tuple[Place, Draft]], columns: Columns, base: int | None) -> None:
    """`base` is what the whole set's numbered answers count from."""
    files: defaultdict[str, list[Draft]] = defaultdict(list)
    disagreements: dict[str, str] = {}
    for place, one in drafts:
        files[place.source].append(one)
        if one.other_answers and base is not None:
            for column in _disagreeing(one, base):
                disagreements.setdefault(
                    column,
                    f"{place}: the columns {one.answer_column!r} and {column!r} give different answers, and the first "
                    f"is used; add answer={one.answer_column} or answer={column} to the spec",
                )
    for message in disagreements.values():
        logger.warning("%s", message)

    numbered = [name for name, rows in files.items() if all(map(_has_row_number, rows))]
    if numbered and not columns.question:
        _warn(numbered, "every question is only a number; name the column of their texts with question=COLUMN")
    if base is not None and columns.answer_base is None and len(files) > 1:
        _warn(
            [name for name, rows in files.items() if _leaves_base_open(rows)],
            f"the answers could count from 0 or from 1, and are taken to count from {base} as in the other files; "
            f"add answer_base={base} to the spec if that is right, or else read the files apart",
        )
    attacked = [name for name, rows in files.items() if any(one.attack for one in rows)]
    if len(attacked) < len(files):
        _warn(attacked, "its attacked items are read as one set with the other files' clean ones; move it out")


def _warn(files: Sequence[str], message: str) -> None:
    if files:
        more = f" and {len(files) - _FILES_SHOWN:,} more" if files[_FILES_SHOWN:] else ""
        logger.warning("%s%s: %s", ", ".join(files[:_FILES_SHOWN]), more, message)


def _has_row_number(one: Draft) -> bool:
    """As its question, beside another column that could hold the text."""
    return bool(_ROW_NUMBER.fullmatch(one.question) and (one.passage or one.meta.keys() - {"file"}))


def _disagreeing(one: Draft, base: int) -> Iterator[str]:
    if answer := one.answer:
        place = getattr(answer, answer.readings[0]) - (0 if answer.number is None else base)
        yield from (column for column, places in one.other_answers if places and place not in places)


def _leaves_base_open(rows: Sequence[Draft]) -> bool:
    numbers = [
        (one.answer.number, len(one.options))
        for one in rows
        if one.answer and one.answer.number is not None and not one.counts_from_zero
    ]
    return infer_base(numbers, usually_zero=False, skips=False) is None
