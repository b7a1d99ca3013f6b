"""From one model's scores on one trial to its cells, contrasts, worst case and predictions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustqa.attacks import CLEAN
from robustqa.attacks.recipe import Attacked
from robustqa.evaluation import statistics
from robustqa.evaluation.confidence import analyse
from robustqa.evaluation.credit import credit, encode_credits, share_of_top
from robustqa.evaluation.planning import Trial, Work
from robustqa.evaluation.results import Cell, Contrast, WorstCase
from robustqa.evaluation.run import Line
from robustqa.item import Item
from robustqa.models.base import Scorer, Scores, values_of


def clusters_of(items: Sequence[Item]) -> list[int]:
    """Items on one passage share a number."""
    numbers: dict[str | int, int] = {}
    return [numbers.setdefault(item.passage or place, len(numbers)) for place, item in enumerate(items)]


@dataclass(frozen=True)
class Outcome:
    item: Item
    scores: Scores

    @cached_property
    def values(self) -> list[float] | None:
        return values_of(self.scores)

    @cached_property
    def credit(self) -> Fraction | None:
        return credit(self.item.options, self.item.answer, self.values)


class Measurement:
    def __init__(self, model: str, trial: Trial, scorer: Scorer, works: Sequence[Work]) -> None:
        self._names: dict[str, Any] = {"dataset": trial.dataset.name, "model": model}
        self._trial, self._ignores_order = trial, all(part.independent for part in scorer.parts)
        self._scale = scorer.scale
        versions = {CLEAN: [trial.clean]} | {attacked.recipe.spec: attacked.draws for attacked in trial.attacked}
        self._outcomes = {
            attack: [
                [Outcome(item, scorer.combine([work.scores(item) for work in works])) for item in draw]
                for draw in draws
            ]
            for attack, draws in versions.items()
        }
        graded = [place for place, item in enumerate(trial.clean) if item.answer is not None]
        self._clusters = np.array(clusters_of(trial.clean))[graded]
        self._credits: dict[str, NDArray[np.float64]] = {  # [draw, item with a known answer]
            attack: np.array([[draw[place].credit for place in graded] for draw in draws], dtype=np.float64)
            for attack, draws in self._outcomes.items()
        }

    def _drop(self, before: str, after: str) -> dict[str, Any]:
        found = statistics.paired(self._credits[before].mean(0) - self._credits[after].mean(0), self._clusters)
        return {"drop": found.mean, "drop_ci": found.interval, "p_value": found.p_value}

    def _accuracy(self, credits: NDArray[np.float64]) -> dict[str, Any]:
        found = statistics.accuracy(credits.mean(0), self._clusters)
        return {"accuracy": found.mean, "accuracy_ci": found.interval}

    def _as_read(self, outcome: Outcome) -> list[str]:
        item = outcome.item
        if outcome.scores and all(score.seen for score in outcome.scores):
            inputs = [str(score.seen) for score in outcome.scores]
        else:
            inputs = [repr((item.passage, item.question, option)) for option in item.options]
        return sorted(inputs) if self._ignores_order else inputs

    def cells(self) -> list[Cell]:
        return [self._cell(attacked) for attacked in [None, *self._trial.attacked]]

    def _cell(self, attacked: Attacked | None) -> Cell:
        attack = attacked.recipe.spec if attacked else CLEAN
        draws = self._outcomes[attack]
        changed = unseen = unanswered = cut = 0
        left_alone: Counter[str] = Counter()
        planted = []
        for clean, *versions in zip(self._outcomes[CLEAN][0], *draws, strict=True):
            edits = [version for version in versions if version.item.content_hash != clean.item.content_hash]
            changed += bool(edits)
            unseen += bool(edits) and all(self._as_read(edit) == self._as_read(clean) for edit in edits)
            unanswered += any(version.values is None for version in versions)
            cut += any(score.cut for version in versions for score in version.scores or ())
            if attacked and not edits:
                left_alone[(versions[0].item.attack or {}).get("reason", "the edit changed nothing")] += 1
            for edit in edits:
                if new := set(edit.item.options) - set(clean.item.options):
                    planted.append(share_of_top(edit.item.options, edit.values, new.__contains__))

        figures = self._accuracy(self._credits[attack]) if len(self._clusters) else {}
        if figures and attacked:
            losses = self._credits[CLEAN] - self._credits[attack]
            figures |= self._drop(CLEAN, attack)
            figures |= {"lost": losses.clip(min=0).mean(0).sum(), "gained": abs(losses.clip(max=0).mean(0).sum())}
        return Cell(
            **self._names,
            attack=attack,
            kind=attacked.recipe.kind if attacked else "clean",
            attack_version=attacked.version if attacked else None,
            draws=len(draws),
            n=len(draws[0]),
            changed=changed,
            unseen=unseen,
            unanswered=unanswered,
            cut=cut,
            left_alone=dict(sorted(left_alone.items(), key=lambda entry: (-entry[1], entry[0]))),
            planted_chosen=fmean(planted) if planted else None,
            confidence=analyse([(one.item, one.scores) for draw in draws for one in draw], self._scale),
            credit=[encode_credits(outcome.credit for outcome in draw) for draw in draws],
            **figures,
        )

    def contrasts(self) -> list[Contrast]:
        recipes = [attacked.recipe for attacked in self._trial.attacked] if len(self._clusters) else []
        return [
            Contrast(**self._names, attack=attack.spec, control=twin.spec, **self._drop(twin.spec, attack.spec))
            for attack in recipes
            for twin in recipes
            if twin.is_twin and not attack.is_twin and twin.family == attack.family
        ]

    def worst_cases(self) -> list[WorstCase]:
        """The lowest credit within each draw, so that more draws do not lower it."""
        attacks = [attacked.recipe.spec for attacked in self._trial.attacked if attacked.recipe.kind == "attack"]
        if not attacks or not len(self._clusters):
            return []
        lowest = np.min(np.broadcast_arrays(*(self._credits[attack] for attack in [CLEAN, *attacks])), axis=0)
        return [WorstCase(**self._names, attacks=attacks, **self._accuracy(lowest))]

    def predictions(self) -> Iterator[Line]:
        for attack, draws in self._outcomes.items():
            for draw, outcomes in enumerate(draws):
                for outcome in outcomes:
                    item = outcome.item
                    line: Line = {**self._names, "attack": attack, "draw": draw, "id": item.id}
                    line |= {"options": list(item.options), "answer": item.answer, "scores": outcome.values}
                    if outcome.scores and outcome.scores[0].logit is not None:
                        line["logits"] = [score.logit for score in outcome.scores]
                    if outcome.scores and outcome.scores[0].response is not None:
                        line["response"] = outcome.scores[0].response
                    yield line
