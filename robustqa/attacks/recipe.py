"""Runs an attack, or a chain of them, and checks and records every edit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from robustqa.attacks.base import Attack, Editor, Kind, Skip
from robustqa.attacks.rules import find_fault, reason_to_spare
from robustqa.errors import AttackError
from robustqa.hashing import seeded
from robustqa.item import Item

RECORD_FORMAT = 1


@dataclass(frozen=True)
class Attacked:
    """Each draw holds every item, changed or not, in the order given."""

    recipe: "Recipe"
    version: str
    draws: list[list[Item]]


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Attack, ...]

    @property
    def spec(self) -> str:
        return "+".join(step.spec for step in self.steps)

    @property
    def family(self) -> str:
        return "+".join(step.family for step in self.steps)

    @property
    def kind(self) -> Kind:
        kinds = {step.kind for step in self.steps}
        return "ablation" if "ablation" in kinds else "attack" if "attack" in kinds else "control"

    @property
    def is_twin(self) -> bool:
        """Whether a control stands in for one of the family's attacks."""
        return any(step.kind == "control" for step in self.steps)

    def files(self) -> list[Path]:
        return [file for step in self.steps for file in step.files()]

    def apply(self, items: Sequence[Item], pool: Sequence[Item], seed: int, repeats: int = 1) -> Attacked:
        pool = sorted(pool, key=lambda item: item.content_hash)
        count = repeats if any(step.is_random for step in self.steps) else 1
        draws = [list(items) for _ in range(count)]
        histories: list[list[list[dict[str, Any]]]] = [[[] for _ in items] for _ in range(count)]
        for step in self.steps:
            editor = step.editor([item for row in draws for item in row], pool)
            for draw, row in enumerate(draws):
                for place, item in enumerate(row):
                    row[place], record = _edit(step, editor, item, seed, draw)
                    histories[draw][place].append(record)

        version = "+".join(step.version(pool) for step in self.steps)
        origin = {"format": RECORD_FORMAT, "kind": self.kind, "version": version, "seed": seed}
        if self.is_twin:
            origin["control_of"] = self.family
        spec = self.spec
        for draw, row in enumerate(draws):
            for place, (clean, history) in enumerate(zip(items, histories[draw], strict=True)):
                record = {"name": spec, "changed": row[place].content_hash != clean.content_hash}
                record |= self._details(history) | origin | {"draw": draw, "source": clean.content_hash}
                if clean.attack:
                    record["earlier"] = clean.attack
                row[place] = replace(row[place], attack=record)
        return Attacked(self, version, draws)

    def _details(self, history: list[dict[str, Any]]) -> dict[str, Any]:
        if len(history) == 1:
            return history[0]
        details: dict[str, Any] = {
            "steps": [{"name": step.spec, **record} for step, record in zip(self.steps, history, strict=True)]
        }
        if all("reason" in record for record in history):
            details["reason"] = "; ".join(dict.fromkeys(record["reason"] for record in history))
        return details


def _edit(attack: Attack, editor: Editor, item: Item, seed: int, draw: int) -> tuple[Item, dict[str, Any]]:
    if reason := reason_to_spare(attack, item):
        return item, {"reason": reason}
    outcome = editor(item, seeded(attack.stream, seed, draw, item.content_hash))
    if isinstance(outcome, Skip):
        return item, {"reason": outcome.reason}
    if fault := find_fault(item, outcome.item):
        raise AttackError(f"{attack.spec} broke item {item.id}: {fault}")
    return outcome.item, dict(outcome.record)
