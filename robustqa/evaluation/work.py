"""Works out what a scorer has to read, so that nothing is computed twice."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from robustqa.batching import fill_batches
from robustqa.cache import Cache
from robustqa.errors import ModelError
from robustqa.hashing import digest
from robustqa.item import Item, questions_with_ids
from robustqa.models.base import Query, QueryError, Score, Scorer, Scores
from robustqa.progress import tracking

logger = logging.getLogger(__name__)

SPOT_CHECKS = 3


class Work:
    """One scorer's work, in units: an option for an independent scorer, and otherwise a query."""

    def __init__(self, scorer: Scorer, cache: Cache, namespace: str) -> None:
        self.scorer, self.cache, self._namespace = scorer, cache, namespace
        self._keys: dict[Query, str] = {}
        self._ids: dict[tuple[str | None, str], str] = {}
        self._questions: dict[str, str | None] = {}
        self._scores: dict[Query, Scores] = {}
        self._groups: list[list[Query]] = []
        self._trusts_cache: bool | None = True if scorer.fingerprint or not scorer.repeatable else None

    def plan(self, groups: Sequence[Sequence[Item]]) -> None:
        """Finds what the next `run` has to score. Each group holds versions of one item."""
        for question, id_ in questions_with_ids(item for versions in groups for item in versions).items():
            self._questions[question] = self._questions.get(question) or id_
        keys: dict[Query, str] = {}
        unit_groups = []
        for versions in groups:
            fresh = []
            for query in dict.fromkeys(map(Query.of, versions)):
                self._ids.setdefault(query[:2], versions[0].id)
                context = digest(self._namespace, query.passage, query.question)
                for unit in self._units(query):
                    if unit not in keys and unit not in self._scores:
                        keys[unit] = digest(context, unit.options)
                        fresh.append(unit)
            unit_groups.append(fresh)
        self._keys |= keys
        self._scores |= self._stored(keys)
        merged = (self._merge([unit for unit in group if unit not in self._scores]) for group in unit_groups)
        # An item's versions stay together, since they often share inputs; similar lengths save padding.
        self._groups = sorted(filter(None, merged), key=_characters, reverse=True)

    def _stored(self, keys: Mapping[Query, str]) -> dict[Query, Scores]:
        stored = self.cache.get(keys.values())
        found: dict[Query, Scores] = {
            unit: stored[key] and [Score(*score) for score in stored[key]]
            for unit, key in keys.items()
            if key in stored
        }
        if found and self._trusts_cache is None:
            self._trusts_cache = self._still_gives(found)
            if not self._trusts_cache:
                logger.warning("the model's scores differ from those of the unfinished run, so it starts afresh")
        return found if self._trusts_cache else {}

    def _still_gives(self, stored: Mapping[Query, Scores]) -> bool:
        """With no fingerprint, asking again is the only way to notice that a model changed after a crash."""
        checked = list(stored)[:: math.ceil(len(stored) / SPOT_CHECKS)]
        self.prepare(checked)
        return all(scores == stored[unit] for unit, scores in self._score(checked).items())

    def _units(self, query: Query) -> list[Query]:
        return [query._replace(options=(option,)) for option in query.options] if self.scorer.independent else [query]

    def _merge(self, units: list[Query]) -> list[Query]:
        if not self.scorer.independent:
            return units
        options: dict[tuple[str | None, str], tuple[str, ...]] = {}
        for unit in units:
            options[unit[:2]] = options.get(unit[:2], ()) + unit.options
        return [Query(*context, found) for context, found in options.items()]

    @property
    def total(self) -> int:
        return len(self._keys)

    @property
    def cached(self) -> int:
        return len(self._scores)

    def batches(self) -> Iterator[list[Query]]:
        count = self.scorer.queries_per_batch
        for groups in fill_batches(
            self._groups, len if count else _characters, count or self.scorer.characters_per_batch
        ):
            yield [query for group in groups for query in group]

    @contextmanager
    def naming_items(self) -> Iterator[None]:
        try:
            yield
        except QueryError as error:
            self._store(error.done)
            raise ModelError(f"item {self._ids[error.query[:2]]}: {error}") from error

    def prepare(self, queries: Iterable[Query]) -> None:
        self.scorer.prepare({query.question: self._questions[query.question] for query in queries})

    def run(self, description: str | None) -> None:
        """Scores what was planned, and stores each batch as it ends. With no description it shows no progress."""
        if not self._groups:
            return
        self.prepare(query for group in self._groups for query in group)
        # Long inputs cost more, so progress counts characters to get the time left right.
        total = sum(map(_characters, self._groups))
        with tracking(description, total) if description else nullcontext(lambda _: None) as advance:
            for batch in self.batches():
                self._store(self._score(batch))
                advance(_characters(batch))

    def _store(self, fresh: Mapping[Query, Scores]) -> None:
        self.cache.put({self._keys[unit]: scores for unit, scores in fresh.items()})
        self._scores |= fresh

    def _score(self, batch: Sequence[Query]) -> dict[Query, Scores]:
        fresh: dict[Query, Scores] = {}
        with self.naming_items():
            replies = zip(batch, self.scorer.score(batch), strict=True)
            checked = [(query, scores and [_finite(query, score) for score in scores]) for query, scores in replies]
        for query, scores in checked:
            if self.scorer.independent and scores:
                fresh.update(zip(self._units(query), ([score] for score in scores), strict=True))
            else:
                fresh[query] = scores
        return fresh

    def scores(self, item: Item) -> Scores:
        found = [self._scores[unit] for unit in self._units(Query.of(item))]
        return [score for scores in found for score in scores or ()] or None


def _characters(queries: Sequence[Query]) -> int:
    return sum(len(query.passage or "") + len(query.question) + sum(map(len, query.options)) for query in queries)


def _finite(query: Query, score: Score) -> Score:
    if math.isnan(score.value):
        raise QueryError(query, "the model gave a score that is not a number (NaN)")
    # log(0) is a fair score, but JSON has no infinity.
    return score._replace(value=math.copysign(sys.float_info.max, score.value)) if math.isinf(score.value) else score
