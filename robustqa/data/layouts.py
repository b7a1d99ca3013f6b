"""Turns a row of any known layout into an Item. Layouts are recognised by their columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from pydantic import BaseModel, Field

from robustqa.data.base import with_unique_ids
from robustqa.errors import DataError
from robustqa.item import Item
from robustqa.storage import check_format

_USUAL_NAMES = {
    "id": ("id",),
    "passage": ("passage", "article", "context"),
    "question": ("question", "question_stem", "goal"),
    "options": ("options", "choices"),
    "answer": ("answer", "answerkey", "label"),
}
_OPTION_COLUMN = re.compile(r"(?:option|choice|answer|sol)[_ ]?(\d+|[a-r])|([a-h])")  # not "s", as in "answers"
MAX_FAULTS_SHOWN = 10

Row = tuple[str, Any]  # where it is, and what it holds (or the error met in reading it)


class Columns(BaseModel):
    """Spec keys for data whose columns are not recognised."""

    id: str | None = Field(default=None, description="the id column")
    passage: str | None = Field(default=None, description="the passage column")
    question: str | None = Field(default=None, description="the question column")
    options: str | None = Field(default=None, description="the column that lists the options")
    answer: str | None = Field(default=None, description="the answer column")
    answer_base: int | None = Field(default=None, ge=0, le=1, description="whether numbered answers count from 0 or 1")


class TypedNumber(float):
    """A JSON number that remembers its spelling, so that the option 1.50 stays "1.50"."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


@dataclass(frozen=True)
class _Draft:
    """A row whose answer may be a number that only the whole file can make sense of."""

    fields: dict[str, Any]
    number: int | None
    counts_from_zero: bool


def _text(value: Any, what: str) -> str:
    if isinstance(value, TypedNumber):
        return value.spelling
    if not isinstance(value, str | int | float):
        raise DataError(f"{what} should be text, but is {'missing' if value is None else 'a list or an object'}")
    text = str(value)
    if re.search("[\ud800-\udfff]", text):
        raise DataError(f"{what} holds half of a Unicode surrogate pair")
    return text


def _find(row: Mapping[str, Any], part: str, columns: Columns) -> str | None:
    if chosen := getattr(columns, part):
        if chosen not in row:
            raise DataError(f"there is no column {chosen!r}; the columns are {', '.join(row)}")
        return str(chosen)
    folded = {key.strip().lower(): key for key in row}
    return next((folded[name] for name in _USUAL_NAMES[part] if name in folded), None)


def _take_options(row: dict[str, Any], column: str | None) -> tuple[list[Any], list[str] | None]:
    """Removes the options from the row. Gives them, and their labels if they have any."""
    if column is None:
        matches = [(match, key) for key in row if (match := _OPTION_COLUMN.fullmatch(key.strip().lower()))]
        if not matches:
            raise DataError(f"no options among the columns {', '.join(row)}; name their column with options=COLUMN")
        options = [row.pop(key) for _, key in sorted(matches, key=lambda pair: (pair[0][1] or pair[0][2]).zfill(4))]
        while options and options[-1] in (None, ""):
            options.pop()
        return options, None
    value = row.pop(column)
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        labels = value.get("label")
        return value["text"], list(map(str, labels)) if isinstance(labels, list) else None
    if isinstance(value, dict):
        return list(value.values()), list(value)
    if not isinstance(value, list):
        raise DataError(f"{column} should be a list of options")
    if value and all(isinstance(choice, dict) for choice in value):
        labelled = all("label" in choice for choice in value)
        return [choice.get("text") for choice in value], [
            str(choice["label"]) for choice in value
        ] if labelled else None
    return value, None


def _read_answer(
    value: Any, options: list[str], labels: list[str] | None, base: int | None
) -> tuple[int | None, int | None]:
    """The answer's place, or else a number that may count from 0 or 1."""
    if value is None or value == "":
        return None, None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = _text(value, "the answer").strip()
    is_number = re.fullmatch(r"-?[0-9]+", text)
    if is_number and (type(value) is int or base is not None):
        return None, int(text)
    if labels and text in labels:
        return labels.index(text), None
    by_text = next((place for place, option in enumerate(options) if option.strip() == text), None)
    if is_number:
        if by_text is None:
            return None, int(text)
        if 0 <= int(text) <= len(options):
            raise DataError(f"the answer {text!r} is both a number and an option's text; for a place, add answer_base=")
    letters = list(ascii_uppercase[: len(options)])
    by_letter = letters.index(text.upper()) if text.upper() in letters else None
    if by_text is None and by_letter is None:
        raise DataError(f"the answer {text!r} is not the label, place or text of any of the {len(options)} options")
    if by_text is not None and by_letter not in (None, by_text):
        raise DataError(f"the answer {text!r} is one option's letter and another's text; give its place as a number")
    return (by_letter if by_text is None else by_text), None


def _draft(source: Any, columns: Columns) -> _Draft:
    if isinstance(source, DataError):
        raise source
    if not isinstance(source, dict):
        raise DataError("a row should be a JSON object")
    row = dict(source)
    if isinstance(row.get("question"), dict):  # CommonsenseQA, OpenBookQA and ARC nest the options here
        nested = dict(row.pop("question"))
        row = {"question": nested.pop("stem", None), **row, **nested}
    names = {part: _find(row, part, columns) for part in _USUAL_NAMES}
    if names["question"] is None:
        raise DataError(f"no question among the columns {', '.join(row)}; name its column with question=COLUMN")
    counts_from_zero = (names["options"], names["answer"]) == ("options", "answer") or "option_0" in row
    values, labels = _take_options(row, names.pop("options"))
    options = [_text(value, f"option {place} (counting from 0)") for place, value in enumerate(values)]
    found = {part: row.pop(name, None) if name else None for part, name in names.items()}
    answer, number = _read_answer(found["answer"], options, labels, columns.answer_base)

    meta = row.pop("meta") if isinstance(row.get("meta"), dict) else {}
    record = row.pop("attack") if isinstance(row.get("attack"), dict) else None
    if record is not None:
        check_format(record.get("format", 1), "the attack record")
    fields = {
        "id": "" if found["id"] is None else _text(found["id"], "the id"),
        "passage": None if found["passage"] is None else _text(found["passage"], "the passage"),
        "question": _text(found["question"], "the question"),
        "options": options,
        "answer": answer,
        "meta": {key: value for key, value in row.items() if key not in ("meta", "attack") or value is not None} | meta,
        "attack": record,
    }
    return _Draft(fields, number, counts_from_zero and type(found["answer"]) is not str)


def _infer_base(drafts: Sequence[_Draft], source: str) -> int:
    numbered = [draft for draft in drafts if draft.number is not None]
    if all(draft.counts_from_zero for draft in numbered) or any(draft.number == 0 for draft in numbered):
        return 0
    if any(draft.number == len(draft.fields["options"]) for draft in numbered):
        return 1
    raise DataError(
        f"{source}: the answers could count from 0 or from 1; add answer_base=0 or answer_base=1 to the spec"
    )


def to_items(rows: Iterable[Row], source: str, columns: Columns | None = None) -> list[Item]:
    """Raises one error that lists the bad rows, each with its place and cause."""
    columns = columns or Columns()
    drafts, items, faults = {}, [], {}
    for order, (place, row) in enumerate(rows):
        try:
            drafts[order, place] = _draft(row, columns)
        except DataError as error:
            faults[order] = f"{place}: {error}"
    base = _infer_base(list(drafts.values()), source) if columns.answer_base is None else columns.answer_base
    for (order, place), draft in drafts.items():
        try:
            items.append((place, Item(**_with_answer(draft, base))))
        except DataError as error:
            faults[order] = f"{place}: {error}"
    if faults:
        lines = [fault for _, fault in sorted(faults.items())[:MAX_FAULTS_SHOWN]]
        if len(faults) > MAX_FAULTS_SHOWN:
            lines.append(f"and {len(faults) - MAX_FAULTS_SHOWN:,} more bad rows")
        raise DataError("\n".join(lines))
    return with_unique_ids(items)


def _with_answer(draft: _Draft, base: int) -> dict[str, Any]:
    if draft.number is None:
        return draft.fields
    count = len(draft.fields["options"])
    if not base <= draft.number < base + count:
        hint = "; if they count from 1, add answer_base=1 to the spec" if draft.number == count else ""
        raise DataError(f"the answer is {draft.number}, but the options count from {base} to {base + count - 1}{hint}")
    return draft.fields | {"answer": draft.number - base}
