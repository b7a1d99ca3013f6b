"""The rules that every attack shares: which items to leave alone, and what a valid edit is."""

import re

from robustqa.attacks.base import Attack
from robustqa.attacks.negation import is_negative
from robustqa.attacks.references import refers_to_other_options
from robustqa.item import BLANK, Item

NO_ANSWER = "no known answer"
CROSS_REFERENCES = "options refer to one another"


def is_english(item: Item) -> bool:
    language = str(item.meta.get("lang") or "en").strip().lower()
    return re.split("[-_]", language)[0] in ("en", "eng", "english")


def reason_to_spare(attack: Attack, item: Item) -> str | None:
    if attack.english_only and not is_english(item):
        return "not in English"
    if attack.plants_option:
        if item.answer is None:
            return NO_ANSWER
        if any(map(refers_to_other_options, item.options)):
            return CROSS_REFERENCES
        if is_negative(item.question):
            return "a NOT or EXCEPT question"
    return None


def folded(option: str) -> str:
    return " ".join(option.casefold().split())


def find_fault(clean: Item, edited: Item) -> str | None:
    """What is wrong with an edit, if anything."""
    right = clean.answer_text
    if edited.answer_text != right:
        return "it changed the right answer"
    if edited.options.count(right) < clean.options.count(right):
        return "it removed a copy of the right answer"
    if (BLANK in edited.question) != (BLANK in clean.question):
        return "it removed or added the blank"
    every = list(map(folded, edited.options))
    for option in edited.options:
        if edited.options.count(option) > clean.options.count(option):
            if BLANK in option:
                return f"its new option {option!r} holds the blank"
            if every.count(folded(option)) > 1:
                return f"its new option {option!r} repeats another"
    return None
