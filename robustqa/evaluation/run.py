"""A run and its folder."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from robustqa.errors import DataError, SpecError
from robustqa.evaluation.results import Cell, Results
from robustqa.item import Item
from robustqa.storage import read_json, read_text, replacing, write_lines

RESULTS, PREDICTIONS, ITEMS = "results.json", "predictions.jsonl", "items.jsonl"
RUN_FILES = (RESULTS, PREDICTIONS, ITEMS)

Line = dict[str, Any]


class Run:
    """What `benchmark` measured. A run read from results.json alone has no predictions and no items."""

    def __init__(self, results: Results, folder: Path | None, lines: dict[str, list[Line]] | None = None) -> None:
        self.results = results
        self.folder = folder
        self._lines = lines or {}

    def __repr__(self) -> str:
        return f"<Run of {len(self.cells)} cells{f' in {self.folder}' if self.folder else ''}>"

    @property
    def cells(self) -> Sequence[Cell]:
        return self.results.cells

    def cell(self, attack: str = "clean", *, model: str | None = None, dataset: str | None = None) -> Cell:
        """The one cell of this attack spec. `model` and `dataset` are needed only if the run has several."""
        if attack not in {cell.attack for cell in self.cells}:
            from robustqa.attacks import build_recipes

            attack = ", ".join(recipe.spec for recipe in build_recipes(attack))
        found = [
            cell
            for cell in self.cells
            if cell.attack == attack and model in (None, cell.model) and dataset in (None, cell.dataset)
        ]
        if len(found) != 1:
            known = "; ".join(f"{cell.attack} of {cell.model} on {cell.dataset}" for cell in found or self.cells)
            raise SpecError(f"{len(found)} cells match, and one should. There are: {known}")
        return found[0]

    @property
    def predictions(self) -> Sequence[Line]:
        """The lines of predictions.jsonl."""
        return self._read(PREDICTIONS)

    @property
    def item_lines(self) -> Sequence[Line]:
        """The lines of items.jsonl."""
        return self._read(ITEMS)

    @cached_property
    def _item_fields(self) -> dict[tuple[Any, ...], Line]:
        return {
            (line["dataset"], line.get("model"), line["attack"], line["draw"], line["item"]["id"]): line["item"]
            for line in self.item_lines
        }

    def attacked_item(self, prediction: Line) -> tuple[Item, Item]:
        """The item behind a line of `predictions`: clean, and as the model was asked it."""
        dataset, id_, fields = prediction["dataset"], prediction["id"], self._item_fields
        version = prediction["attack"], prediction["draw"], id_
        try:
            clean = fields[dataset, None, "clean", 0, id_]
            changes = fields.get((dataset, prediction["model"], *version)) or fields[dataset, None, *version]
        except KeyError:
            raise self.mismatch() from None
        return Item(**clean), Item(**clean | changes)

    def mismatch(self) -> DataError:
        return DataError(f"{ITEMS} and {PREDICTIONS} in {self.folder} do not match; report {RESULTS} alone")

    def _read(self, name: str) -> list[Line]:
        if name not in self._lines and self.folder and (path := self.folder / name).is_file():
            try:
                self._lines[name] = [json.loads(line) for line in read_text(path).split("\n") if line.strip()]
            except ValueError as error:
                raise DataError(f"{path} is damaged ({error}); {RESULTS} can be reported without it") from None
        return self._lines.get(name, [])

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes every file in full before any replaces an earlier one, and results.json last."""
        if self.cells and not self.predictions:
            raise DataError(f"a run that was read from {RESULTS} alone cannot be saved; open its folder")
        with ExitStack() as stack:
            write_lines(stack.enter_context(replacing(Path(folder, RESULTS))), [self.results.to_json()])
            for name in (PREDICTIONS, ITEMS):
                lines = (json.dumps(line, ensure_ascii=False, default=str) for line in self._read(name))
                write_lines(stack.enter_context(replacing(Path(folder, name))), lines)
        self.folder = Path(folder)


def load_run(path: str | PathLike[str]) -> Run:
    """Opens a run's folder, or its results.json alone."""
    path = Path(path).expanduser()
    file = path / RESULTS if path.is_dir() else path
    results = read_json(file, Results, known_by="cells", noun=f"the {RESULTS} of a robustqa run")
    return Run(results, path if path.is_dir() else None)
