"""The one type that data sets, attacks and reports all speak."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

from robustqa.errors import DataError
from robustqa.hashing import digest

BLANK = "@placeholder"


@dataclass(frozen=True, kw_only=True)
class Item:
    """A question with one right answer. `answer` counts from 0, and is None if it is not known.

    A missing `id` is derived from the content. `attack` records what an attack did to the item.
    """

    id: str = ""
    passage: str | None = None
    question: str
    options: Sequence[str]
    answer: int | None = None
    meta: Mapping[str, Any] = field(default_factory=dict, hash=False)
    attack: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if isinstance(self.options, str):
            raise DataError("the options must be a list, not one text")
        object.__setattr__(self, "options", tuple(self.options))
        object.__setattr__(self, "meta", self.meta or {})
        if isinstance(self.answer, Integral) and not isinstance(self.answer, bool):  # such as numpy's
            object.__setattr__(self, "answer", int(self.answer))
        if fault := self._fault():
            raise DataError(fault)
        if self.passage is not None and not self.passage.strip():
            object.__setattr__(self, "passage", None)
        if not self.id:
            object.__setattr__(self, "id", digest(self.passage, self.question, self.options)[:12])

    def _fault(self) -> str | None:
        if not isinstance(self.id, str) or not isinstance(self.passage, str | None):
            return "the id and the passage must be text"
        if not isinstance(self.question, str) or not self.question.strip():
            return "the question is empty, or is not text"
        if self.question.count(BLANK) > 1:
            return f"the question has {self.question.count(BLANK)} blanks ({BLANK}), and an option fills only one"
        if len(self.options) < 2:
            return f"a question needs at least 2 options, and this has {len(self.options)}"
        for place, option in enumerate(self.options):
            if not isinstance(option, str) or not option.strip():
                return f"option {place} (counting from 0) is empty, or is not text"
        if self.answer is not None and (type(self.answer) is not int or not 0 <= self.answer < len(self.options)):
            return f"the answer is {self.answer!r}, but the options count from 0 to {len(self.options) - 1}"
        return None

    @cached_property
    def content_hash(self) -> str:
        """Covers the passage, the question, the options in order, and the answer."""
        return digest(self.passage, self.question, self.options, self.answer)[:16]

    @property
    def answer_text(self) -> str | None:
        return None if self.answer is None else self.options[self.answer]

    def to_json(self) -> dict[str, Any]:
        row = {
            "id": self.id,
            "passage": self.passage,
            "question": self.question,
            "options": list(self.options),
            "answer": self.answer,
            "meta": dict(self.meta),
        }
        return row if self.attack is None else row | {"attack": dict(self.attack)}


def with_record(item: Item, record: Mapping[str, Any]) -> Item:
    """As `replace(item, attack=record)`, without checking and hashing the content again."""
    recorded = object.__new__(type(item))
    for name, value in vars(item).items():
        object.__setattr__(recorded, name, record if name == "attack" else value)
    return recorded


def clean_id(item: Item) -> str | None:
    """None if an attack changed the item: it keeps its id, which then no longer vouches for its text."""
    return None if item.attack and item.attack.get("changed") else item.id


def questions_with_ids(items: Iterable[Item]) -> dict[str, str | None]:
    """Each distinct question, with the clean id of an item that has it."""
    questions: dict[str, str | None] = {}
    for item in items:
        questions[item.question] = questions.get(item.question) or clean_id(item)
    return questions
