"""Attacks, ablations and controls: pure functions of an item's content, the seed and the draw."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from robustqa.attacks.base import Attack
from robustqa.attacks.recipe import Recipe
from robustqa.attacks.rules import reason_to_spare
from robustqa.errors import SpecError
from robustqa.item import BLANK, Item
from robustqa.registry import Registry, is_path, locate
from robustqa.spec import split_chain
from robustqa.storage import read_toml

CLEAN = "clean"

ATTACKS: Registry[Attack] = Registry(
    "attack",
    {
        "srl": "robustqa.attacks.srl:SrlAttack",
        "srl-control": "robustqa.attacks.srl:SrlControl",
        "article-removal": "robustqa.attacks.passage:ArticleRemoval",
        "truncate": "robustqa.attacks.passage:Truncate",
        "file": "robustqa.attacks.frozen:FrozenAttack",
    },
    class_for_path=lambda _: "file",
)


class AttackSet(BaseModel, extra="forbid"):
    format: Literal[1]
    attacks: list[str]


def build_recipes(spec: str, base: Path = Path(), within: tuple[Path, ...] = ()) -> list[Recipe]:
    """One recipe for an attack or a chain, several for a TOML set, and none for "clean"."""
    if spec == CLEAN:
        return []
    if not is_path(spec, base) or spec in ATTACKS.classes:
        return [Recipe(tuple(ATTACKS.build(step, base) for step in split_chain(spec)))]
    path = locate(spec, base)
    if path.suffix != ".toml":
        return [Recipe((ATTACKS.build(spec, base),))]
    if path.resolve() in within:
        raise SpecError(f"the attack set {path} includes itself")
    members = read_toml(path, AttackSet).attacks
    return [recipe for member in members for recipe in build_recipes(member, path.parent, (*within, path.resolve()))]


def fitting_recipes(items: Sequence[Item]) -> list[Recipe]:
    """The default attacks. Data made only of blanks gets no srl, since a phrase among single words stands out."""
    specs = []
    if any(BLANK not in item.question and not reason_to_spare(ATTACKS.build("srl"), item) for item in items):
        specs += ["srl", "srl-control"]
    if any(item.passage for item in items):
        specs += ["article-removal", "truncate,keep=0.25"]
    return [recipe for spec in specs for recipe in build_recipes(spec)]
