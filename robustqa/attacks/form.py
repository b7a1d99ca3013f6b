"""Makes a planted option look like the options around it."""

import re
from collections.abc import Callable, Sequence

_FINAL_PUNCTUATION = ".!?;"


def _most(options: Sequence[str], has_form: Callable[[str], bool]) -> bool:
    return 2 * sum(map(has_form, options)) > len(options)


def _with_first_letter(text: str, change: Callable[[str], str]) -> str:
    return re.sub(r"\w", lambda match: change(match[0]), text, count=1)


def _starts_with_capital(text: str) -> bool:
    return bool((first := re.search(r"\w", text)) and first[0].isupper())


def _is_title(text: str) -> bool:
    return all(_starts_with_capital(word) for word in text.split() if len(word) > 3) and len(text.split()) > 1


def match_form(text: str, options: Sequence[str], *, starts_with_name: bool = False) -> str:
    """`text` with the letter case and final punctuation that most of `options` have."""
    text = " ".join(text.split()).strip(f"{_FINAL_PUNCTUATION},: ")
    cased = [option for option in options if option.lower() != option.upper()]
    if _most(cased, str.islower):
        text = text.lower()
    elif _most(cased, lambda option: option.isupper() and len(option) > 1 and not re.search(r"\d", option)):
        text = text.upper()
    elif _most(cased, lambda option: _starts_with_capital(option) and _is_title(option)):
        text = " ".join(_with_first_letter(word, str.upper) for word in text.split())
    elif _most(cased, _starts_with_capital):
        text = _with_first_letter(text, str.upper)
    elif not starts_with_name:
        text = _with_first_letter(text, str.lower)
    endings = [option.rstrip()[-1] for option in options]
    return text + next((mark for mark in _FINAL_PUNCTUATION if _most(endings, mark.__eq__)), "")
