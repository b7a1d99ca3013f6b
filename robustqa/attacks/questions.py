"""Kinds of question that the item's own words could answer, so that planting them proves nothing."""

import re

from robustqa.attacks.base import Skip
from robustqa.item import BLANK

ANY_FACT_ANSWERS = Skip("any true statement could answer the question")
_ANY_FACT = re.compile(
    r"\b(?:true|right|correct|mention\w*|infer\w*|conclu\w+|impl(?:y|ie[sd])|learn|know|tells? us|statements?)\b",
    re.IGNORECASE,
)


def any_fact_answers(question: str) -> bool:
    return bool(_ANY_FACT.search(question.replace(BLANK, "")))
