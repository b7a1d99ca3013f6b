"""The labels that a trained labeller knows, stored beside its weights."""

from os.path import commonprefix

from pydantic import BaseModel


class Vocabulary(BaseModel, frozen=True):
    upos: list[str]
    xpos: list[str]
    relations: list[str]
    lemma_rules: list[str]
    roles: list[str]
    rolesets: list[str]
    senses: dict[str, list[int]]  # a lemma's rolesets, as places in `rolesets`


def lemma_rule(word: str, lemma: str) -> str:
    """How to edit a word's ending to get its lemma: "ies|y" turns "flies" into "fly"."""
    word, lemma = word.lower(), lemma.lower()
    shared = len(commonprefix([word, lemma]))  # noqa: RUF071 (these are words, not paths)
    return f"{word[shared:]}|{lemma[shared:]}"


def apply_lemma_rule(word: str, rule: str) -> str | None:
    """The lower-case lemma, or None if the rule does not fit the word."""
    word = word.lower()
    old, _, new = rule.partition("|")
    return (word.removesuffix(old) + new or None) if word.endswith(old) else None
