"""The one grammar that names every component: ``NAME[:TARGET][,key=value...]``."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from robustqa.errors import SpecError


@dataclass(frozen=True)
class Spec:
    name: str
    target: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        head = _protect(self.name, ":") + ("" if self.target is None else f":{_protect(self.target)}")
        return ",".join([head, *(f"{key}={_protect(value)}" for key, value in sorted(self.settings.items()))])


def _unbracketed(text: str) -> Iterator[int]:
    """The places of the characters that no square brackets protect. Closing brackets count."""
    depth = 0
    for place, character in enumerate(text):
        depth += (character == "[") - (character == "]")
        if depth < 0:
            break
        if depth == 0:
            yield place
    if depth:
        raise SpecError(f"the square brackets in {text!r} do not pair up")


def _split(text: str, separator: str) -> list[str]:
    pattern = re.compile(separator)
    cuts = [place for place in _unbracketed(text) if pattern.match(text, place)]
    return [text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _unprotect(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text.startswith("[") and next(_unbracketed(text)) == len(text) - 1 else text


def _protect(text: str, also: str = "") -> str:
    needs_brackets = re.search(rf"[,{also}]|\+[^\W\d]|^[\s\[]|\s$", text)
    return f"[{text}]" if needs_brackets else text


def parse_spec(text: str) -> Spec:
    head, *pairs = _split(text, ",")
    name, *rest = _split(head, ":")
    if not name.strip():
        raise SpecError(f"{text!r} has no name; a spec is NAME[:TARGET][,key=value...]")
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        key = key.strip()
        if not equals or not key.isidentifier():
            raise SpecError(f"{text}: {pair!r} is not key=value; put text that holds a comma in [square brackets]")
        if key in settings:
            raise SpecError(f"{text}: {key} is given twice")
        settings[key] = _unprotect(value)
    return Spec(_unprotect(name), _unprotect(":".join(rest)) or None, settings)


def split_chain(text: str) -> list[str]:
    """The steps of an attack spec: `+` before a letter chains."""
    return _split(text, r"\+[^\W\d]")
