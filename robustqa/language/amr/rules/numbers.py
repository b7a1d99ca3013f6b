"""Numbers, dates and measures."""

import re

from robustqa.language.amr.nodes import Node
from robustqa.language.amr.rules.lexicon import kinds, words
from robustqa.language.amr.rules.syntax import Token

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DIGITS = re.compile(r"[0-9]{1,18}(,[0-9]{3}){0,5}(\.[0-9]{1,18})?")


def is_number(text: str) -> bool:
    return bool(_DIGITS.fullmatch(text)) or text in _VALUES or text in _SCALES


def merge_numbers(sentence: list[Token]) -> None:
    """Folds "two hundred and five" into one word, whose lemma is 205."""
    run: list[Token] = []
    for token in [*sentence, None]:
        is_word = token is not None and token.head is not None and not token.name
        if token and is_word and token.upos == "NUM" and is_number(token.lower):
            if run and _DIGITS.fullmatch(token.text):
                _merge(run)
                run = []
            run.append(token)
        elif run and not (token and (token.text == "-" or (token.lower == "and" and run[-1].lower in _SCALES))):
            _merge(run)
            run = []


def _merge(parts: list[Token]) -> None:
    total = group = 0.0
    for word in (part.lower for part in parts):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _VALUES[word] if word in _VALUES else float(word.replace(",", ""))
    head = min(parts, key=lambda part: part.depth)
    as_written = len(parts) == 1 and _DIGITS.fullmatch(head.text)
    head.lemma = head.text.replace(",", "") if as_written else f"{total + group:.15g}"
    for part in parts:
        if part is not head:
            part.merge_into(head)


def number(token: Token) -> str | None:
    return token.lemma if token.upos == "NUM" and _DIGITS.fullmatch(token.lemma) else None


def ordinal(token: Token) -> Node | None:
    if token.relation != "amod":
        return None
    if token.lower in (ordinals := _ORDINALS.split()):
        return Node("ordinal-entity").add("value", str(ordinals.index(token.lower) + 1))
    if digits := re.fullmatch(r"([0-9]+)(st|nd|rd|th)", token.lower):
        return Node("ordinal-entity").add("value", digits[1])
    return Node("ordinal-entity").add("value", "-1") if token.lower == "last" else None


def date(token: Token) -> Node | None:
    if re.fullmatch("1[0-9]{3}|20[0-9]{2}", token.text) and token.relation != "nummod":
        return Node("date-entity").add("year", token.text)
    if token.lower in words("month") and token.upos == "PROPN":
        return Node("date-entity").add("month", str(_MONTHS.split().index(token.lower[:3]) + 1))
    for part in ("weekday", "dayperiod", "season"):
        if token.lemma in words(part) and (part == "weekday" or token.relation.startswith(("obl", "nmod"))):
            return Node("date-entity").add(part, Node(token.lemma))
    return None


def measure(token: Token) -> Node | None:
    kind = kinds("units").get(token.lemma)
    if kind and token.child("nummod"):
        return Node(kind).add("unit", Node(token.lemma))
    if kind == "temporal-quantity" and (article := token.marker("det")) and article.lemma == "a":
        return Node(kind).add("quant", "1").add("unit", Node(token.lemma))
    return None
