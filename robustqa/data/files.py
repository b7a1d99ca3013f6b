"""Items in JSON Lines or JSON files."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from pydantic import Field

from robustqa.data.base import DataSource
from robustqa.data.layouts import Columns, Row, TypedNumber, to_items
from robustqa.errors import DataError
from robustqa.item import Item
from robustqa.spec import Spec
from robustqa.storage import read_text, replacing, write_lines

# NaN is how pandas writes a missing value.
_DECODER = json.JSONDecoder(parse_float=TypedNumber, parse_constant=lambda name: None if name == "NaN" else name)
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".arrow")
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")


def json_rows(text: str, source: str) -> Iterator[Row]:
    """Objects one after another, or inside one array, each with the line that it starts on."""
    text = text.rstrip()
    position, line, counted_to = 0, 1, 0
    if not text.lstrip().startswith(("{", "[")) and text:
        raise DataError(f"{source}, line 1: not JSON; items are read from JSON Lines or a JSON array")
    if text.lstrip().startswith("[") and text.endswith("]"):
        text, position = text[:-1], text.index("[") + 1
    while (gap := _BETWEEN_ROWS.match(text, position)) and gap.end() < len(text):
        start = gap.end()
        line += text.count("\n", counted_to, start)
        counted_to = start
        try:
            row, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            row = DataError(f"not valid JSON ({getattr(error, 'msg', error)})")
            resume = text.find("\n{", start)
            position = len(text) if resume < 0 else resume
        yield f"{source}, line {line}", row


def save_items(items: Iterable[Item], path: str | PathLike[str]) -> None:
    """Writes JSON Lines. An existing file is replaced only once the new one is whole."""
    path = Path(path).expanduser()
    if path.suffix.lower() in (*_TABLE_SUFFIXES, ".gz"):
        raise DataError(f"{path}: items are written as plain JSON Lines, so name the file .jsonl")
    with replacing(path) as partial:
        write_lines(partial, map(item_line, items))


def item_line(item: Item) -> str:
    return json.dumps(item.to_json(), ensure_ascii=False, default=str)


class LocalSource(DataSource):
    """A source that is named by its path alone."""

    keyword = "PATH"
    target: str = Field(description="a path")

    def as_spec(self) -> Spec:
        return replace(super().as_spec(), name=self.target, target=None)

    def files(self) -> list[Path]:
        return [self.locate(self.target)]


class DataFile(LocalSource, Columns):
    """A JSON Lines or JSON file, named by its path alone."""

    def read(self) -> list[Item]:
        path = self.locate(self.target)
        if path.suffix.lower() in _TABLE_SUFFIXES:
            raise DataError(f"{path}: {path.suffix} files are not read; save the items as JSON Lines")
        return to_items(json_rows(read_text(path), str(path)), str(path), self)
