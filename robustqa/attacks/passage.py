"""Ablations that take away the passage, or part of it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from robustqa.attacks.base import Attack, Edit, Editor, Kind, Skip
from robustqa.item import Item

NO_PASSAGE = Skip("no passage")
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


class ArticleRemoval(Attack):
    """Takes the passage away (Mittal and Modi 2021, "without Article")."""

    keyword = "article-removal"
    kind: ClassVar[Kind] = "ablation"

    def editor(self, items: Sequence[Item], pool: Sequence[Item]) -> Editor:
        return lambda item, _: Edit(replace(item, passage=None)) if item.passage else NO_PASSAGE


class Truncate(Attack):
    """Keeps one stretch of the passage's words."""

    keyword = "truncate"
    kind: ClassVar[Kind] = "ablation"

    keep: float | None = Field(
        default=None, gt=0, le=1, description="the share of words kept; 0.5 if words is not given"
    )
    words: int | None = Field(default=None, ge=1, description="the number of words kept")
    part: Literal["head", "tail", "middle"] = Field("head", alias="from", description="where they are kept from")

    @model_validator(mode="before")
    @classmethod
    def _one_amount(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if "keep" in settings and "words" in settings:
            raise ValueError("give keep or words, not both")
        return settings if "words" in settings else {"keep": 0.5, **settings}

    def editor(self, items: Sequence[Item], pool: Sequence[Item]) -> Editor:
        return self._edit

    def _edit(self, item: Item, _: Random) -> Edit | Skip:
        if not item.passage:
            return NO_PASSAGE
        words = list(_WORD.finditer(item.passage))
        kept = self.words or max(1, round(len(words) * (self.keep or 0)))
        if kept >= len(words):
            return Skip("the passage is already that short")
        first = {"head": 0, "tail": len(words) - kept, "middle": (len(words) - kept) // 2}[self.part]
        passage = item.passage[words[first].start() : words[first + kept - 1].end()]
        return Edit(replace(item, passage=passage), {"words_kept": kept, "words": len(words)})
