"""What the rules know of words: PropBank's rolesets, and the lists in `words.toml`."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from robustqa.storage import read_text

FOLDER = Path(__file__).parent
_IRREGULAR_DEGREES = {"better": "good", "best": "good", "worse": "bad", "worst": "bad", "farther": "far"}
_IRREGULAR_AGENTS = {"successor": "succeed", "competitor": "compete", "participant": "participate"}


@dataclass(frozen=True)
class Roleset:
    name: str  # as PropBank writes it: come_up.11
    roles: tuple[str, ...]
    has_verb: bool

    @property
    def concept(self) -> str:
        return as_concept(self.name)


def as_concept(roleset: str) -> str:
    return roleset.replace("_", "-").replace(".", "-")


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
                by_alias.setdefault(alias, by_name[name])
    return by_name, by_alias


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


def _stems(word: str, suffix: str) -> Iterator[str]:
    """What a word may have been before a suffix that starts with a vowel."""
    if word.endswith(suffix) and len(stem := word.removesuffix(suffix)) > 1:
        if stem[-1] == stem[-2] and stem[-1] not in "ls":
            yield stem[:-1]
        if stem[-1] == "i":
            yield stem[:-1] + "y"
        yield from (stem, stem + "e", stem[:-1])


def verb_of_agent(noun: str) -> Roleset | None:
    stems = [stem for suffix in ("er", "or", "ant", "ent") for stem in _stems(noun, suffix)]
    return next(filter(None, (roleset_of(stem, "v") for stem in [_IRREGULAR_AGENTS.get(noun, ""), *stems])), None)


def verb_of_participle(word: str) -> Roleset | None:
    stems = [stem for suffix in ("ing", "ed") for stem in _stems(word, suffix)]
    return next(filter(None, (roleset_of(stem, "v") for stem in stems if len(stem) > 2)), None)


def plain_adjective(word: str) -> str:
    """ "large" for "larger" and "largest"."""
    stems = [stem for suffix in ("er", "est") for stem in _stems(word, suffix)]
    known = (stem for stem in stems if roleset_of(stem, "j"))
    return _IRREGULAR_DEGREES.get(word) or next(known, stems[0] if stems else word)


def adjective_of_adverb(word: str) -> str:
    if not word.endswith("ly") or word in ("only", "early") or len(word) < 5:
        return word
    guesses = [word[:-2], word[:-3] + "y", word[:-1] + "e", word[:-2] + "e", word[:-1], word[:-4]]
    likeliest = guesses[1] if word.endswith("ily") else guesses[2] if word.endswith("bly") else guesses[0]
    return next((guess for guess in guesses if roleset_of(guess, "j")), likeliest)
