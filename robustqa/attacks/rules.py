"""The rules that every attack shares: which items to leave alone, and what a valid edit is."""

import re

from robustqa.attacks.base import Attack
from robustqa.attacks.negation import is_negative
from robustqa.item import BLANK, Item

NO_ANSWER = "no known answer"
CROSS_REFERENCES = "options refer to one another"

_LETTER = r"\(?(?:[A-H]|[a-h]\)|[b-h]|a(?= *(?:,|and |or |nor |&)))\)?"
_REFERS_TO_ALL = re.compile(
    r"(?i:\b(?:all|none|both|neither|either|any|one|two|some)(?: of)? (?:the )?"
    r"(?:above|below|these|those|them|options|choices|answers|others|foregoing|preceding|previous)"
    r"(?: (?:above|options|choices|answers|statements))?(?: (?:is|are) \w+)?\W*$)"
    r"|(?i:^(?:both|neither|these are all \w+|all (?:are )?(?:correct|true)|none (?:is|are) (?:correct|true))\W*$)"
    r"|(?i:^(?:all|none) of (?:the )?(?:above|answer|option|other|listed|given|these (?:answer|option|choice|are)))"
    # "The above" in German, Spanish, Portuguese, French, Italian, Russian, Chinese and Japanese.
    r"|(?i:genannten|\b[ao]s anteriores|ci-dessus|[ei] precedenti|перечисленн"
    r"|^以上|^上[述記])"
)
_REFERS_BY_LETTER = re.compile(
    r"^(?:[Oo]nly [A-H]|[A-H] only)\W*$|(?i:\b(?:options?|choices?|answers?|same as)) \(?(?:[A-H]\b|[a-h]\))"
    r"|^(?:\w+ )?[A-H] ?(?:und|et|y|e|en|и|和|与|と) ?[A-H]\W*$"
    rf"|^(?i:both |neither |either |only )?(?i:options? |answers? )?{_LETTER}"
    rf"(?: *(?:,? and|,? or|nor|&|,) *{_LETTER})+(?: only| are \w+)?\W*$"
)


def refers_by_letter(option: str) -> bool:
    return bool(_REFERS_BY_LETTER.search(" ".join(option.split())))


def refers_to_other_options(option: str) -> bool:
    return refers_by_letter(option) or bool(_REFERS_TO_ALL.search(" ".join(option.split())))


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
