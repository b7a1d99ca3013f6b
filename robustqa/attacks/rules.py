"""The rules that every attack shares: which items to leave alone, and what a valid edit is."""

import re

from robustqa.attacks.base import Attack
from robustqa.item import BLANK, Item

_LETTER = r"\(?(?:[A-H]|[a-h]\)|[b-h]|a(?= *(?:,|and |or |nor |&)))\)?"
_REFERS_TO_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|either|any|one|two|some)(?: of)? (?:the )?"
    r"(?:above|below|these|those|them|options|choices|answers|others|foregoing|preceding)"
    r"(?: (?:above|options|choices|answers|statements))?(?: (?:is|are) \w+)?\W*$)"
    r"|(?i:^(?:both|neither|these are all \w+)\W*$)"
    rf"|^(?i:both |neither |either |only )?(?i:options? |answers? )?{_LETTER}"
    rf"(?: *(?:,? and|,? or|nor|&|,) *{_LETTER})+(?: only| are \w+)?\W*$"
)

_NEGATION = r"(?:\b(?:not|never|cannot|unlikely|least likely)|n['\u2019]t)\b"
_SHOUTED = re.compile(r"\b(?:NOT|EXCEPT|LEAST|FALSE|INCORRECT|NEVER|CANNOT)\b")
_ASKS_FOR_THE_ODD_ONE = re.compile(
    rf"\bexcept(?: for)?(?: what| which(?: one)?| one| {BLANK})?[\W_]*$"
    r"|\b(?:all|each|every)\b[^.?]*\bfollowing\b[^.?]*\bexcept\b"
    r"|\b(?:which|what)\b[^.?]*\b(?:is|are) (?:false|incorrect|untrue|not (?:true|correct|mentioned))\b"
    rf"|{_NEGATION}(?: an?)?(?: what\W*|[ :_]*)$|\bnever \w+[ :_]*$",
    re.IGNORECASE,
)
# The asking clause runs from its wh-word to where a subordinate clause begins.
_ASKING_CLAUSE = re.compile(
    r"(?:^|[.,;:?!]\s+)(?:(?:of|in|on|at|to|for|and|but|so)\s+)?(?:what|which|who|where)\b"
    r"(.*?)(?=\b(?:if|when|because|that|who|which|but|and|so|while|since|after|before|although|unless)\b|[.,;?!]|$)",
    re.IGNORECASE,
)


def refers_to_other_options(option: str) -> bool:
    return bool(_REFERS_TO_OTHERS.search(" ".join(option.split())))


def is_negative(question: str) -> bool:
    """Whether the question asks for what is not so, which almost any planted option would satisfy."""
    question = " ".join(question.split())
    if (_SHOUTED.search(question) and not question.isupper()) or _ASKS_FOR_THE_ODD_ONE.search(question):
        return True
    clauses = _ASKING_CLAUSE.findall(question)
    return bool(clauses and BLANK not in question and re.search(_NEGATION, clauses[-1], re.IGNORECASE))


def is_english(item: Item) -> bool:
    language = str(item.meta.get("lang") or "en").strip().lower()
    return re.split("[-_]", language)[0] in ("en", "eng", "english")


def reason_to_spare(attack: Attack, item: Item) -> str | None:
    if attack.english_only and not is_english(item):
        return "not in English"
    if attack.plants_option:
        if item.answer is None:
            return "no known answer"
        if any(map(refers_to_other_options, item.options)):
            return "options refer to one another"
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
