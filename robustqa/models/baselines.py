"""Reference rows that need no model: what a benchmark gives away for nothing."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

from pydantic import Field

from robustqa.hashing import digest, seeded
from robustqa.models.base import Model, Query, Runtime, Score, Scorer, Scores

# Sharing "the" with a question is no sign of echoing it. spaCy's stop list would also drop "go", "name" and "top".
_FUNCTION_WORDS = re.compile(
    r"an?|the|this|that|some|and|or|but|if|when|as|of|to|in|on|at|by|for|from|with|is|are|was|were|be|do|does|ha(s|ve|d)"
    r"|i|you|he|she|it|we|they|him|them|my|your|his|her|its|our|their|s|t|what|where|placeholder"
)


class Baseline(Model):
    @abstractmethod
    def rate(self, query: Query, option: str) -> float: ...

    def scorer(self, runtime: Runtime) -> Scorer:
        return BaselineScorer(self)


class BaselineScorer(Scorer):
    independent = True
    characters_per_batch = 1_000_000

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self.fingerprint = digest(baseline.spec, baseline.scorer_version)

    def score(self, queries: Sequence[Query]) -> list[Scores]:
        return [[Score(self._baseline.rate(query, option)) for option in query.options] for query in queries]


class RandomGuess(Baseline):
    """Gives each option a seeded random score."""

    keyword = "random"
    seed: int = Field(default=0, description="seeds the scores")

    def rate(self, query: Query, option: str) -> float:
        return seeded(self.keyword, self.seed, query.passage, query.question, option).random()


class Longest(Baseline):
    """Picks the option with the most characters."""

    keyword = "longest"

    def rate(self, query: Query, option: str) -> float:
        return float(len(option.strip()))


@lru_cache(maxsize=64)
def _content_words(text: str) -> frozenset[str]:
    return frozenset(word for word in re.findall(r"\w+", text.casefold()) if not _FUNCTION_WORDS.fullmatch(word))


class Overlap(Baseline):
    """Picks the option that shares the most content words with the question and the passage."""

    keyword = "overlap"

    def rate(self, query: Query, option: str) -> float:
        return float(len(_content_words(option) & _content_words(f"{query.passage or ''} {query.question}")))
