"""Turns what AllenNLP's SRL predictor gives, words and BIO tags, into our sentences."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Self

from pydantic import BaseModel, StringConstraints, model_validator

from robustqa.language.srl import label_roles
from robustqa.language.srl.frames import Frame, Sentence, Span, Word, joined
from robustqa.language.text import Token, split_sentences, without_surrogates

Tag = Annotated[str, StringConstraints(pattern=r"^(O|[BI]-\S+)$")]


def squeezed(text: str) -> str:
    """What a text and its words have in common."""
    return "".join(without_surrogates(text).split())


class Verb(BaseModel):
    verb: str
    tags: list[Tag]


class Prediction(BaseModel):
    words: list[str]
    verbs: list[Verb]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for verb in self.verbs:
            if len(verb.tags) != len(self.words):
                raise ValueError(f"there are {len(self.words)} words, but {len(verb.tags)} tags for {verb.verb!r}")
            if verb.verb not in self.words or not verb.verb.strip():
                raise ValueError(f"the verb {verb.verb!r} is not one of the words")
        return self

    @property
    def letters(self) -> str:
        return squeezed("".join(self.words))


def _spans(tags: Sequence[str], tokens: Sequence[Token]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for place, (tag, token) in enumerate(zip(tags, tokens, strict=True)):
        if spans and tag == f"I-{spans[-1].role}" and spans[-1].last == place - 1:
            spans[-1] = replace(spans[-1], last=place, end=token.end)
        elif tag != "O":
            spans.append(Span(tag[2:], place, place, token.start, token.end))
    return tuple(spans)


def _read(text: str, predictions: Sequence[Prediction]) -> tuple[list[Token], list[Frame]]:
    """`predictions` spell the text, one after another."""
    offsets = (letter.start() for letter in re.finditer(r"\S", text))
    tokens: list[Token] = []
    frames = []
    for prediction in predictions:
        kept = {place: word for place, word in enumerate(prediction.words) if word.strip()}
        earlier, previous = len(tokens), -1
        for word in kept.values():
            letters = [next(offsets) for _ in squeezed(word)]
            tokens.append(Token(text[letters[0] : letters[-1] + 1], letters[0], letters[-1] + 1))
        for verb in prediction.verbs:
            tags = ["O"] * earlier + [verb.tags[place] for place in kept]
            # A model may tag no word as V, and verbs are listed in order.
            places = [place for place, word in enumerate(kept.values(), earlier) if word == verb.verb]
            previous = min(places, key=lambda place: (tags[place][2:] != "V", place <= previous))
            frames.append(Frame(previous, "", _spans(tags, tokens)))
    return tokens, frames


def _sentence_ranges(text: str, tokens: Sequence[Token]) -> list[range]:
    starts = {sentence[0].start for sentence in split_sentences(text)}
    cuts = [place for place, token in enumerate(tokens) if place == 0 or token.start in starts]
    return [range(*pair) for pair in pairwise([*cuts, len(tokens)])]


def _parted(words: Sequence[Word], frames: Sequence[Frame], ranges: Sequence[range]) -> Iterator[Sentence]:
    """Sentences that share a frame stay together."""
    reaches = [[frame.predicate, *(end for span in frame.spans for end in (span.first, span.last))] for frame in frames]
    cuts = [part.start for part in ranges if not any(min(reach) < part.start <= max(reach) for reach in reaches)]
    for start, stop in pairwise([*cuts, len(words)]):
        moved = (
            Frame(
                frame.predicate - start,
                words[frame.predicate].lemma,  # AllenNLP names no sense
                tuple(replace(span, first=span.first - start, last=span.last - start) for span in frame.spans),
            )
            for frame in frames
            if start <= frame.predicate < stop
        )
        yield Sentence(tuple(replace(word, head=word.head - start) for word in words[start:stop]), tuple(moved))


def to_sentences(texts: Sequence[str], predictions: Sequence[Sequence[Prediction]]) -> list[list[Sentence]]:
    """The words and frames are the predictions'. Lemmas, tags and dependencies are the shipped labeller's."""
    plans, lines = [], []
    for text, parts in zip(texts, predictions, strict=True):
        tokens, frames = _read(text, parts)
        ranges = _sentence_ranges(text, tokens)
        plans.append((tokens, frames, ranges))
        lines += [" ".join(squeezed(tokens[place].text) for place in part) for part in ranges]
    analyses = iter(label_roles(lines, tokenized=True))
    labels = []
    for tokens, frames, ranges in plans:
        analysed = joined([sentence for _ in ranges for sentence in next(analyses)]).words
        words = [replace(word, **token._asdict()) for word, token in zip(analysed, tokens, strict=True)]
        labels.append(list(_parted(words, frames, ranges)))
    return labels
