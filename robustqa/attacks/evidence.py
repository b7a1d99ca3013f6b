"""Which sentences of a passage bear on a question, judged by their words alone."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from robustqa.item import Item
from robustqa.language.text import content_words, sentence_spans

STEM_LETTERS = 6
EVIDENCE_SENTENCES = 2
_ENDING = re.compile(r"(?:(?<=\w{3})(?:ing|ied|ies|ed|es|ly|er|y|e)|(?<=\w\w[^s])s)$")


def sentences_of(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Rough, and on the side of joining too much: "bake", "baker" and "baking" meet."""
    return re.sub(r"(\w)\1$", r"\1", _ENDING.sub("", re.sub(r"(?<=\w{3}er)s$|(?<=\w{3}ing)s$", "", word)))[
        :STEM_LETTERS
    ]


def stems(text: str) -> set[str]:
    return set(map(stem, content_words(text)))


def closest_sentences(sentences: Sequence[str], text: str) -> list[int]:
    """The places of those that share a word with `text`, closest first. Rare words count most."""
    found, wanted = list(map(stems, sentences)), stems(text)
    counts = Counter(word for words in found for word in words)
    weights = [math.fsum(math.log(1 + len(found) / counts[word]) for word in words & wanted) for words in found]
    return sorted((place for place, weight in enumerate(weights) if weight), key=lambda place: -weights[place])


def beside_the_point(item: Item) -> list[tuple[int, int]]:
    """The spans of the passage's sentences, without those closest to the question or to the right answer."""
    passage = item.passage or ""
    sentences = sentences_of(passage)
    texts = item.question, item.answer_text or ""
    evidence = {place for text in texts for place in closest_sentences(sentences, text)[:EVIDENCE_SENTENCES]}
    return [span for place, span in enumerate(sentence_spans(passage)) if place not in evidence]
