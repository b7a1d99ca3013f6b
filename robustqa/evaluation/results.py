"""The layout of results.json. It holds no benchmark text, so it can be committed as a baseline."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from robustqa.evaluation.credit import CREDIT_PATTERN

Interval = tuple[float, float]


class Record(BaseModel, frozen=True):
    pass


class DatasetRecord(Record, frozen=True):
    name: str
    spec: str
    size: int  # before any limit
    chance: float
    ids: list[str]
    hashes: list[str]
    clusters: list[int]
    meta: dict[str, list[Any]]


class ModelRecord(Record, frozen=True):
    name: str
    spec: str
    settings: dict[str, Any]  # with the defaults, which the spec omits
    revision: str | None
    fingerprint: str | None
    device: str | None
    dtype: str | None


class Cell(Record, frozen=True):
    """One model on one data set under one attack. Accuracies and drops are fractions; a positive drop is a loss."""

    dataset: str
    model: str
    attack: str
    kind: Literal["clean", "attack", "ablation", "control"]
    attack_version: str | None
    draws: int
    n: int
    changed: int
    unseen: int
    unanswered: int
    cut: int
    left_alone: dict[str, int]
    accuracy: float | None = None
    accuracy_ci: Interval | None = None
    drop: float | None = None
    drop_ci: Interval | None = None
    p_value: float | None = None
    p_holm: float | None = None
    lost: float | None = None
    gained: float | None = None
    planted_chosen: float | None = None
    credit: list[Annotated[str, Field(pattern=CREDIT_PATTERN)]] = Field(repr=False)


class Contrast(Record, frozen=True):
    """An attack against its control. A positive drop means that the attack does more harm."""

    dataset: str
    model: str
    attack: str
    control: str
    drop: float
    drop_ci: Interval
    p_value: float
    p_holm: float | None = None


class WorstCase(Record, frozen=True):
    dataset: str
    model: str
    attacks: list[str]
    accuracy: float
    accuracy_ci: Interval


class Results(Record, frozen=True):
    format: Literal[1] = 1
    complete: bool
    failures: dict[str, str]  # by model
    versions: dict[str, str]
    suite: str | None  # relative paths in specs start from its folder
    seed: int
    repeats: int
    limit: int | None
    models: list[ModelRecord]
    cells: list[Cell]
    contrasts: list[Contrast]
    worst_cases: list[WorstCase]
    datasets: list[DatasetRecord]

    def to_json(self) -> str:
        return _indented(self.model_dump(mode="json"), "")


def _indented(value: Any, margin: str) -> str:
    """Indented JSON with lists of plain values on one line, so that a baseline stays short and diffs well."""
    inner = margin + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {_indented(entry, inner)}" for key, entry in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _indented(entry, inner) for entry in value) + f"\n{margin}]"
    return json.dumps(value)
