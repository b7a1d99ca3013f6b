"""Data sets read through the `datasets` library."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from robustqa.data.base import DataSource
from robustqa.data.files import LocalSource
from robustqa.data.layouts import Columns, Row, to_items
from robustqa.errors import DataError, first_line, suggest
from robustqa.item import Item


class HubSet(DataSource, Columns):
    """A data set on the Hugging Face hub, or a folder that `datasets` can open."""

    keyword = "hf"
    target: str = Field(description="a hub data set or a folder")
    config: str | None = Field(default=None, description="its configuration")
    split: str | None = Field(default=None, description="its split, if it has several")
    revision: str | None = Field(default=None, description="a branch, tag or commit")

    def read(self) -> list[Item]:
        import datasets

        table = self._open()
        if isinstance(table, dict):
            if self.split not in table and (self.split or len(table) > 1):
                fault = f"there is no split {self.split!r}" if self.split else "add split=NAME"
                raise DataError(f"{self.spec}: {fault}; {suggest(self.split or '', table)}")
            table = table[self.split or next(iter(table))]
        elif self.split and self._is_saved() and str(table.split or self.split) != self.split:
            raise DataError(f"{self.spec}: the folder holds only the split {table.split}")
        # A class label counts from 0, and is -1 where a test set hides it.
        name = self.answer or next((name for name in ("answer", "label") if name in table.features), None)
        labelled = isinstance(table.features.get(name), datasets.ClassLabel)
        columns = self.model_copy(update={"answer_base": 0}) if labelled and self.answer_base is None else self
        return to_items(self._rows(table, name if labelled else None), self.spec, columns)

    def _rows(self, table: Any, class_label: str | None) -> Iterator[Row]:
        for number, row in enumerate(table, 1):
            if class_label and row[class_label] == -1:
                row[class_label] = None
            yield f"{self.spec}, row {number}", row

    def _is_saved(self) -> bool:
        return any((self.locate(self.target) / name).exists() for name in ("state.json", "dataset_dict.json"))

    def _open(self) -> Any:
        import datasets

        folder = self.locate(self.target)
        try:
            if self._is_saved():
                return datasets.load_from_disk(str(folder))
            source = str(folder) if folder.is_dir() else self.target
            return datasets.load_dataset(source, self.config, split=self.split, revision=self.revision)
        except Exception as error:  # the library raises many unrelated types
            raise DataError(f"cannot load {self.spec}: {' '.join(str(error).split()) or first_line(error)}") from error


class SavedSet(LocalSource, HubSet):
    """A folder saved by `datasets`."""
