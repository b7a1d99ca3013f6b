"""Recognises options whose meaning depends on the other options."""

import re
from functools import lru_cache

_TO_ALL = re.compile(
    r"\b(?:all|none|both|neither|either|any|one|two|some)(?: of)? (?:the )?"
    r"(?:above|below|these|those|them|options|choices|answers|others|foregoing|preceding|previous)"
    r"(?: (?:above|options|choices|answers|statements))?(?: (?:is|are) \w+)?\W*$"
    r"|^(?:both|neither|these are all \w+|all (?:two|three|four|five|\d)"
    r"|(?:all|none) (?:is |are )?(?:correct|true))\W*$"
    r"|^(?:all|none|both|neither|any)(?: \w+)? of (?:these|(?:the )?(?:above|answer|option|other|listed|given))"
    r"|\b(?:listed|mentioned|stated|given) (?:above|here)\W*$"
    # "The above" in German, Spanish, Portuguese, French, Italian, Russian, Chinese and Japanese.
    r"|genannten|\b[ao]s anteriores|ci-dessus|[ei] precedenti|перечисленн|^以上|^上[述記]",
    re.IGNORECASE,
)
_TO_A_PLACE = re.compile(
    r"(?i:\b(?:options?|choices?|answers?|same as)) \(?(?:[A-H1-9]\b|[a-h]\))"
    r"|(?i:\b(?:first|second|third|last|previous)(?: two| three)? (?:options?|choices?|answers?)\b"
    r"|\b(?:same as|as) above\W*$|\babove two\b)"
    r"|^(?:\w+ )?[A-H] ?(?:und|et|y|e|en|и|和|与|と) ?[A-H]\W*$"
)
_LABEL = re.compile(r"[a-h1-9]")
_JOINS_LABELS = re.compile(
    r"and|or|nor|but|not|both|neither|either|only|all|of|the|above|is|are|correct|true|right|wrong|false|statements?"
)


def _lists_labels(option: str) -> bool:
    """True of "B and C, but not A" and "Only A". Bare figures, as in "1 and 2", are figures."""
    words = re.findall(r"\w+", option.lower())
    labels = [word for word in words if _LABEL.fullmatch(word)]
    if not all(word in labels or _JOINS_LABELS.fullmatch(word) for word in words) or re.search(r"[^\w ,.;&()]", option):
        return False
    if any(map(str.isdigit, labels)):
        return len(labels) > 1 and bool(re.search(r"\(\d\)|\b(?:both|neither|either|correct)\b", option.lower()))
    return len(labels) > 1 or (len(labels) == 1 and "only" in words)


@lru_cache(maxsize=1 << 12)
def refers_by_place(option: str) -> bool:
    """Whether it would mean something else if the other options traded places."""
    option = " ".join(option.split())
    return bool(_TO_A_PLACE.search(option)) or _lists_labels(option)


@lru_cache(maxsize=1 << 12)
def refers_to_other_options(option: str) -> bool:
    return refers_by_place(option) or bool(_TO_ALL.search(" ".join(option.split())))
