"""Reads which option a model chose from what it wrote."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from robustqa.models.base import Score

_THINKING = re.compile(r"(?s)\A.*</think>|<think>.*\Z")
_EMPHASIS = re.compile(r"\\(?:boxed|text)\{([^{}]*)\}|[*`$]")
_STATEMENT = re.compile(
    r"(?i)\b(?:answer|option|choice|letter)\s*(?:is\b\s*:?|would be\b|:)\s*(?:(?:option|letter)\s+)?"
)
_LABEL = r"[(\[\"']?([A-Z])(?![\w-]|['\u2019]\w|\.\w)[)\]\"']?"
_SET_OFF = re.compile(
    rf"(?:(?i:option)\s+)?{_LABEL}(?:(?<=[)\]])|\s*$|[.:,]| [-(]| is (?:the )?(?:correct|right|best))"
)
_ALTERNATIVE = re.compile(rf"\s*(?:,|/|\bor\b|\band\b)\s*{_LABEL}(?:[.,)]|\s*$| or | and )")


def _words(text: str) -> list[str]:
    return text.strip().rstrip(".!").strip("\"'").casefold().split()


def _by_text(line: str, options: Sequence[str]) -> int | None:
    """Only a whole match counts. A reply that repeats the question would otherwise pick an option planted from it."""
    exact = [place for place, option in enumerate(options) if option.strip() in (line, line.rstrip("."))]
    loose = [place for place, option in enumerate(options) if _words(option) == _words(line)]
    return next(iter(exact or loose), None)


def _by_label(line: str, options: Sequence[str], *, stated: bool) -> int | None:
    match = _SET_OFF.match(line.upper() if len(line.strip("().")) == 1 else line)
    if match is None and stated and (match := re.match(_LABEL, line)) and match[1] in "AI":
        # These two are also words.
        rest = line[match.end() :].strip()
        is_label = re.match(r"(?:because|since|as)\b", rest) or _by_text(rest, options) == ord(match[1]) - ord("A")
        match = match if is_label else None
    if match is None or _ALTERNATIVE.match(line, match.end(1)):
        return None
    place = ascii_uppercase.index(match[1])
    return place if place < len(options) else None


def _chosen(line: str, options: Sequence[str], *, stated: bool) -> int | None:
    text = _by_text(line, options) if len(line.strip("().")) > 1 else None
    label = _by_label(line, options, stated=stated) if text is None else text
    return _by_text(line, options) if label is None else label


def parse_answer(response: str, options: Sequence[str]) -> int | None:
    """The option of the last statement such as "the answer is B", or else the only one that a line names."""
    text = _EMPHASIS.sub(r"\1", _THINKING.sub("", response)).strip()
    for statement in reversed(list(_STATEMENT.finditer(text))):
        line, _, rest = text[statement.end() :].partition("\n")
        if (place := _chosen(line.strip(), options, stated=True)) is not None:
            goes_on_listing = _by_label(rest.strip().partition("\n")[0], options, stated=False) == place + 1
            if not goes_on_listing:
                return place
    named = {_chosen(line.strip(), options, stated=False) for line in text.splitlines() if line.strip()} - {None}
    return named.pop() if len(named) == 1 else None


def written_scores(response: str, options: Sequence[str], seen: str | None = None, cut: bool = False) -> list[Score]:
    """1 for the option that the response names, and 0 for the others."""
    chosen = parse_answer(response, options)
    return [
        Score(float(place == chosen), None, seen, cut, response=response if place == 0 else None)
        for place in range(len(options))
    ]
