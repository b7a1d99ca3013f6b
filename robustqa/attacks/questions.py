"""What a question asks for, and so which of the item's own words could answer it and must not be planted."""

import re
from functools import lru_cache
from typing import NamedTuple

from robustqa.attacks.base import Skip
from robustqa.item import BLANK

ANY_FACT_ANSWERS = Skip("any true statement could answer the question")


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})(?!\w)", re.IGNORECASE)


_ANY_FACT = _words(
    r"true|right|correct|mention\w*|infer\w*|conclu\w+|impl(?:y|ie[sd])|learn|know|tells? us|statements?|we can"
    r"|title|topic|main(?:ly)? (?:idea|about)"
)
_GAP = r"(?: an?| the)?(?: what| placeholder|\W*$)"
_PLACES = r"place|area|state|country|city|town|room|building|location|region|continent|establishment|structure"


class Wanted(NamedTuple):
    """A kind of answer: the words that ask for it, and the roles and opening words of phrases that give it."""

    name: str
    asked_by: re.Pattern[str]
    roles: tuple[str, ...]
    opening: re.Pattern[str]


WANTED = (
    Wanted(
        "place",
        _words(rf"where|wh(?:at|ich) (?:\w+ of )?(?:\w+ )?(?:{_PLACES})s?|(?:in|into|at|on|inside|near){_GAP}"),
        ("ARGM-LOC", "ARGM-DIR", "ARGM-GOL"),
        _words(
            r"in|into|inside|at|on|onto|near|next to|along|around|across|under|over|behind|beside|outside|through|from"
            r"|off|far|close to|(?:back )?to (?:an?|the|his|her|their|my|your)"
            r"|(?:an?|the) (?:\w+ )?(?:place|area|location)"
        ),
    ),
    Wanted(
        "time",
        _words(r"when (?:do|does|did|is|are|was|were|will|would|can|could|should|might)|when\W*$|what (?:time|day)"),
        ("ARGM-TMP",),
        _words("when|while|before|after|during|until|every|each"),
    ),
    Wanted(
        "cause",
        _words(
            rf"why|explain\w*|reasons?|purpose|goal|hop\w+ to|(?:because(?: of)?|due to|in order to|thanks to){_GAP}"
            r"|(?:what|which) (?:\w+ ){0,4}caus\w+|variable"
        ),
        ("ARGM-CAU", "ARGM-PRP", "ARGM-PNC"),
        _words(r"because|since|so|due|for|to|in order|from|by"),
    ),
    Wanted(
        "manner",
        _words(rf"how(?! (?:many|much|long|old|far|often))|(?:what|which) (?:way|method)|(?:by|with|using){_GAP}"),
        ("ARGM-MNR",),
        _words("by|with|using|through"),
    ),
)


class Asking(NamedTuple):
    start: int  # of the sentence that asks
    wanted: tuple[Wanted, ...]

    def wants(self, name: str) -> bool:
        return any(kind.name == name for kind in self.wanted)

    def could_be(self, text: str, role: str = "") -> bool:
        """Whether a phrase is of a kind that is asked for, as "on the coast" is for "Where was he?"."""
        return any(role in kind.roles or kind.opening.match(text) for kind in self.wanted)


@lru_cache(maxsize=1024)
def asking(question: str) -> Asking:
    ends = [match.end() for match in re.finditer(rf"[.?!]\s+(?!{BLANK}\W*$)(?=\w)", question)]
    start = max(ends, default=0)
    sentence = question[start:].replace(BLANK, "placeholder")
    return Asking(start, tuple(kind for kind in WANTED if kind.asked_by.search(sentence)))


def any_fact_answers(question: str) -> bool:
    """True of "Which is TRUE according to the passage?" and "From the text we can learn that"."""
    return bool(_ANY_FACT.search(question))
