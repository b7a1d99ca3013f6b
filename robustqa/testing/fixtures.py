"""The items that contracts are checked on: part of the sample, and shapes that it lacks."""

from dataclasses import replace

from robustqa.api import load_items
from robustqa.item import BLANK, Item

_PLACES = [
    f"the {colour} {place}"
    for place in ("shed", "barn", "porch", "cellar", "attic", "garage", "meadow", "kitchen")
    for colour in ("red", "old", "small", "quiet", "damp")
]
_STORY = "The farmer fed the goat at dawn. Then she led it to the red shed. Rain fell all day. Nobody came to visit."


def _with_options(count: int) -> Item:
    options = _PLACES[:count][::-1]
    question = "Where did the farmer lead the goat after breakfast?"
    return Item(id=f"{count}-options", passage=_STORY, question=question, options=options, answer=count - 1)


def _unusual() -> list[Item]:
    plain = _with_options(3)
    return [
        replace(plain, id="blank", question=f"The farmer led the goat to {BLANK} before the rain."),
        replace(plain, id="no-passage", passage=None),
        replace(plain, id="markup", question="Does {question} or [SEP] name the café <s>?", options=["12", "né", "{}"]),
    ]


def attack_items() -> list[Item]:
    plain = _with_options(4)
    return [
        *load_items("sample")[::4],
        *map(_with_options, (2, 3, 5, 26, 27, 36, 40)),
        *_unusual(),
        replace(plain, id="no-answer", answer=None),
        replace(plain, id="answer-twice", options=["the red shed", *plain.options[1:]]),
        replace(plain, id="referring", options=["the red shed", "a shed", "the sea", "both A and B"]),
        replace(
            plain, id="negative", question="Where did the farmer NOT lead the goat?", options=_PLACES[:2], answer=1
        ),
        Item(id="french", question="Où dort le chat ?", options=["au salon", "en mer"], answer=0, meta={"lang": "fr"}),
    ]


def scorer_items() -> list[Item]:
    return [*load_items("sample")[::30], *map(_with_options, (2, 12)), *_unusual()]
