"""robustqa.json, in which a checkpoint says what it is and how it was trained, and the models that read it."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from robustqa.errors import ModelError
from robustqa.io.own_files import read_json
from robustqa.models.base import ModelConfig
from robustqa.spec import is_path

logger = logging.getLogger(__name__)

RECORD = "robustqa.json"
TRAINING_DATA = "training data"
PATH_KEYS = ("selector", "amr", "conceptnet", "glove")  # of which a checkpoint may hold an absolute path


class DataRecord(BaseModel, frozen=True):
    """The training or the dev items of a checkpoint."""

    specs: list[str]
    items: int
    digest: str
    marks: list[str]  # their contamination hashes


class Resource(BaseModel, frozen=True):
    """Something beside data that a model was trained with, such as a parser."""

    identity: str
    description: str


class Epoch(BaseModel, frozen=True):
    loss: float
    dev_accuracy: float


class TrainingRecord(BaseModel, frozen=True):
    """The contents of robustqa.json."""

    format: Literal[1] = 1
    kind: str
    complete: bool
    start: str  # the model or the word vectors that training began with
    revision: str
    settings: dict[str, Any]  # the model's; they are the checkpoint's defaults
    resources: dict[str, Resource] = {}
    training: dict[str, Any]
    precisions: list[str] = []  # several if it resumed in another
    attacks: dict[str, str] = {}  # those of the training items, with their versions
    data: DataRecord
    dev: DataRecord  # no specs if it was held out of `data`
    dropped: int  # training items left out for overlap
    epochs: list[Epoch]
    best_epoch: int | None  # counts from 1
    versions: dict[str, str]


def read_record(folder: Path) -> TrainingRecord | None:
    """The folder's training record, or None if robustqa did not train it."""
    if not is_path(RECORD, folder):
        return None
    return read_json(folder / RECORD, TrainingRecord, known_by="best_epoch", noun="a checkpoint's record")


def without_folders(source: str) -> str:
    """An absolute path, bare or after a kind as in `file:PATH`, cut to its last name. Any other text stays."""
    kind, colon, rest = source.partition(":")
    prefix, path = (kind + colon, rest) if Path(rest).is_absolute() else ("", source)
    return prefix + Path(path).name if Path(path).is_absolute() else source


class Trainable(ModelConfig):
    """A model whose target may be a checkpoint of ours, which is then scored as it was trained."""

    target: str

    @classmethod
    def inherited_settings(cls, target: Path) -> dict[str, Any]:
        record = read_record(target)
        settings = record.settings if record and record.kind == cls.keyword else {}
        # Only the user can allow code to run, never the checkpoint itself.
        return {key: value for key, value in settings.items() if key != "trust_remote_code"}

    def recorded_settings(self) -> dict[str, Any]:
        """Leaves out where the checkpoint's files lie on this machine, since results.json is made to be shared."""
        settings = super().recorded_settings()
        paths = (key for key in PATH_KEYS if settings.get(key) and settings[key] == self._inherited.get(key))
        return settings | {key: without_folders(settings[key]) for key in paths}

    @cached_property
    def record(self) -> TrainingRecord | None:
        return read_record(self.locate(self.target))

    @property
    def own_record(self) -> TrainingRecord | None:
        """The record, if the target was trained as this kind. None for another model that training may start from."""
        return self.record if self.record and self.record.kind == self.keyword else None

    def files(self) -> list[Path]:
        return list(self.locate(self.target).glob("*"))

    def seen_in_training(self) -> dict[str, frozenset[str]]:
        if self.record is None:
            return {}
        return {TRAINING_DATA: frozenset(self.record.data.marks), "dev data": frozenset(self.record.dev.marks)}

    def check_finished(self) -> None:
        if self.record and not self.record.complete:
            if self.record.best_epoch is None:
                raise ModelError(f"{self.target} has not finished its first epoch; run its train command again")
            logger.warning("%s is not fully trained; scoring its best epoch so far", self.target)
