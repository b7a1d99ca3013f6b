"""Words and sentences, from spaCy's blank English pipeline."""

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from robustqa.item import BLANK

if TYPE_CHECKING:
    from spacy.language import Language


class Token(NamedTuple):
    text: str
    start: int
    end: int


@cache
def _pipeline() -> "Language":
    import spacy

    pipeline = spacy.blank("en")
    pipeline.tokenizer.add_special_case(BLANK, [{"ORTH": BLANK}])  # type: ignore[union-attr]
    pipeline.add_pipe("sentencizer")
    return pipeline


def split_sentences(text: str) -> list[list[Token]]:
    sentences = (
        [Token(token.text, token.idx, token.idx + len(token)) for token in sentence if not token.is_space]
        for sentence in _pipeline()(text).sents
    )
    return [tokens for tokens in sentences if tokens]


def split_words(text: str) -> list[str]:
    return [token.text for token in _pipeline().tokenizer(text) if not token.is_space]


def as_tokens(text: str) -> list[Token]:
    """Tokens for a text whose words are already separated by spaces."""
    return [Token(match[0], *match.span()) for match in re.finditer(r"\S+", text)]
