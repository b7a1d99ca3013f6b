"""Works out what a scorer has to read, so that nothing is computed twice."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from robustqa.attacks.recipe import Attacked
from robustqa.batching import fill_batches
from robustqa.cache import Cache
from robustqa.data.base import Dataset
from robustqa.data.summary import underscored
from robustqa.errors import ModelError
from robustqa.evaluation.job import Job
from robustqa.hashing import digest
from robustqa.item import BLANK, Item, questions_with_ids
from robustqa.models.base import Query, QueryError, Score, Scorer, Scores
from robustqa.progress import tracking

logger = logging.getLogger(__name__)

SPOT_CHECKS = 3


@dataclass(frozen=True)
class Trial:
    """A data set's chosen items, clean and under each attack."""

    dataset: Dataset
    clean: list[Item]
    attacked: list[Attacked]

    def versions(self) -> Iterator[tuple[Item, ...]]:
        """Each item's clean and attacked forms."""
        return zip(self.clean, *(draw for attacked in self.attacked for draw in attacked.draws), strict=True)


def prepare_trials(job: Job) -> dict[str, Trial]:
    trials = {}
    for dataset in job.datasets:
        items = dataset.sample(job.limit, job.seed)
        if count := underscored(items):
            logger.warning(
                "%s: %d questions have underscores, which are text; a blank is %s", dataset.name, count, BLANK
            )
        if any(item.attack for item in items):
            logger.warning("%s is already attacked, and counts as clean; to compare it, use -a file:", dataset.name)
        attacked = [recipe.apply(items, dataset.items, job.seed, job.repeats) for recipe in job.recipes_for(dataset)]
        trials[dataset.name] = Trial(dataset, items, attacked)
    return trials


class Work:
    """One scorer's work on one trial, in units: an option for an independent scorer, and otherwise a query."""

    def __init__(self, scorer: Scorer, trial: Trial, cache: Cache, namespace: str) -> None:
        self.scorer, self.cache = scorer, cache
        self._keys: dict[Query, str] = {}
        self._ids: dict[tuple[str | None, str], str] = {}
        self._questions = questions_with_ids(item for versions in trial.versions() for item in versions)
        groups = []
        for versions in trial.versions():
            fresh = []
            for query in dict.fromkeys(map(Query.of, versions)):
                self._ids.setdefault(query[:2], versions[0].id)
                context = digest(namespace, query.passage, query.question)
                for unit in self._units(query):
                    if unit not in self._keys:
                        self._keys[unit] = digest(context, unit.options)
                        fresh.append(unit)
            groups.append(fresh)
        stored = cache.get(self._keys.values())
        self._scores: dict[Query, Scores] = {
            unit: stored[key] and [Score(*score) for score in stored[key]]
            for unit, key in self._keys.items()
            if key in stored
        }
        if self._scores and not scorer.fingerprint and scorer.repeatable and not self._still_gives_stored_scores():
            logger.warning("the model's scores differ from those of the unfinished run, so it starts afresh")
            self._scores = {}
        merged = (self._merge([unit for unit in group if unit not in self._scores]) for group in groups)
        # An item's versions stay together, since they often share inputs; similar lengths save padding.
        self._groups = sorted(filter(None, merged), key=_characters, reverse=True)

    def _still_gives_stored_scores(self) -> bool:
        """With no fingerprint, asking again is the only way to notice that a model changed after a crash."""
        units = list(self._scores)
        checked = units[:: math.ceil(len(units) / SPOT_CHECKS)]
        self.prepare(checked)
        return all(scores == self._scores[unit] for unit, scores in self._score(checked).items())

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

    def run(self, description: str) -> None:
        """Scores what is not cached, and stores each batch as it ends."""
        self.prepare(query for group in self._groups for query in group)
        # Long inputs cost more, so progress counts characters to get the time left right.
        with tracking(description, sum(map(_characters, self._groups))) as advance:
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
