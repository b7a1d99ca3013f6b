"""What the rules know of words: PropBank's rolesets, and the lists in `words.toml`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from robustqa.storage import read_text

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Roleset:
    name: str  # as PropBank writes it: come_up.11
    roles: tuple[str, ...]
    has_verb: bool

    @property
    def concept(self) -> str:
        return self.name.replace("_", "-").replace(".", "-")


@cache
def _propbank() -> tuple[dict[str, Roleset], dict[str, Roleset]]:
    """Rolesets by name, and the first roleset of each alias."""
    by_name: dict[str, Roleset] = {}
    by_alias: dict[str, Roleset] = {}
    for line in read_text(FOLDER / "rolesets.tsv.gz").splitlines()[1:]:
        name, aliases, roles = line.split("\t")
        numbered = tuple(sorted(role[:4] for role in roles.split("|") if role[3:4].isdigit()))
        if name[-2:].isdigit():
            by_name[name] = Roleset(name, numbered, "/v" in aliases)
            for alias in aliases.split("|"):
                # "sure" is an alias of ensure.01 first, and has a roleset of its own.
                if alias not in by_alias or (_is_own(alias, name) and not _is_own(alias, by_alias[alias].name)):
                    by_alias[alias] = by_name[name]
    return by_name, by_alias


def _is_own(alias: str, roleset: str) -> bool:
    return alias.partition("/")[0] == roleset.partition(".")[0]


def roleset_named(name: str) -> Roleset | None:
    return _propbank()[0].get(name)


def roleset_of(lemma: str, kind: str) -> Roleset | None:
    """The first sense of a verb ("v"), noun ("n") or adjective ("j")."""
    return _propbank()[1].get(f"{lemma}/{kind}")


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(read_text(FOLDER / "words.toml"))


@cache
def words(name: str) -> frozenset[str]:
    return frozenset(_lists()["classes"][name].split())


@cache
def kinds(table: str) -> dict[str, str]:
    """Each word of a table, with the list that it is in."""
    return {word.replace("_", " "): kind for kind, listed in _lists()[table].items() for word in listed.split()}


@cache
def nationalities() -> dict[str, str]:
    return {adjective.lower(): place for adjective, place in _lists()["nationalities"].items()}


@cache
def irregular_forms() -> dict[str, str]:
    return dict(pair.split(":") for pair in _lists()["irregular"].split())
