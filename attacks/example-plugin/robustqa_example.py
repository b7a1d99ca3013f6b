"""An attack and a scorer. Install this folder with pip, or give this file to --plugin."""

from dataclasses import replace
from random import Random

from robustqa import Item
from robustqa.plugin import Attack, Field, Scorer


class Hesitate(Attack):
    """Opens the question with the sounds of someone thinking."""

    keyword = "hesitate"
    english_only = True
    times: int = Field(default=1, ge=1, le=5, description="how many sounds")

    def edit(self, item: Item, rng: Random) -> Item:
        sounds = rng.choices(["Hmm.", "Um.", "Er.", "Well."], k=self.times)
        return replace(item, question=" ".join([*sounds, item.question]))


class Ngrams(Scorer):
    """Picks the option that shares the most runs of characters with the passage and the question."""

    keyword = "ngrams"
    independent = True
    revision = "1"
    n: int = Field(default=4, ge=1, description="the length of a run")

    def score(self, passage: str | None, question: str, options: list[str]) -> list[float]:
        text = f"{passage or ''} {question}".lower()
        return [
            sum(option.lower()[start : start + self.n] in text for start in range(len(option) - self.n + 1))
            for option in options
        ]
