"""From one model's scores on one trial to its cells, contrasts, worst case and predictions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustqa.attacks import CLEAN
from robustqa.attacks.recipe import Attacked
from robustqa.evaluation import statistics
from robustqa.evaluation.confidence import Judgement, can_judge, judge, summarise
from robustqa.evaluation.credit import credit, encode_credits, share_of_top, top_places
from robustqa.evaluation.planning import Trial
from robustqa.evaluation.results import Cell, Contrast, PositionAccuracy, WorstCase
from robustqa.evaluation.run import Line
from robustqa.evaluation.worst_case import lowest_credits
from robustqa.item import Item
from robustqa.models.base import Scale, Scorer, Scores, values_of


def clusters_of(items: Sequence[Item]) -> list[int]:
    """Items on one passage share a number."""
    numbers: dict[str | int, int] = {}
    return [numbers.setdefault(item.passage or place, len(numbers)) for place, item in enumerate(items)]


class Outcome(NamedTuple):
    item: Item
    scores: Scores
    values: list[float] | None
    credit: Fraction | None
    judgement: Judgement | None

    @property
    def choice(self) -> set[str]:
        return {self.item.options[place] for place in top_places(self.values)}


def _outcome(item: Item, scores: Scores, scale: Scale) -> Outcome:
    values = values_of(scores)
    judgement = judge(item, scores or (), scale) if can_judge(item, scores, scale) else None
    return Outcome(item, scores, values, credit(item.options, item.answer, values), judgement)


def _credit_by_draw(rows: Sequence[Sequence[Outcome]]) -> list[tuple[Fraction | None, ...]]:
    """An item with fewer variants than others has its own mean in the draws that it lacks."""
    count = max(map(len, rows))
    padded = []
    for row in rows:
        credits = [outcome.credit for outcome in row]
        if len(row) < count:
            mean = None if credits[0] is None else sum(filter(None, credits), Fraction()) / len(row)
            credits += [mean] * (count - len(row))
        padded.append(credits)
    return list(zip(*padded, strict=True))


class Measurement:
    def __init__(self, model: str, trial: Trial, scorer: Scorer, reply: Callable[[Item], Scores]) -> None:
        self.model, self.trial = model, trial
        self._names: dict[str, Any] = {"dataset": trial.dataset.name, "model": model}
        self._ignores_order = all(part.independent for part in scorer.parts)
        forms = {CLEAN: [[item] for item in trial.clean]} | {one.recipe.spec: one.forms for one in trial.attacked}
        self._outcomes = {  # [item][draw]
            attack: [[_outcome(item, reply(item), scorer.scale) for item in row] for row in rows]
            for attack, rows in forms.items()
        }
        self._graded = [place for place, item in enumerate(trial.clean) if item.answer is not None]
        self._clusters = np.array(clusters_of(trial.clean))[self._graded]
        self._credits: dict[str, NDArray[np.float64]] = {  # [draw, item with a known answer]
            attack: np.array([[draw[place] for place in self._graded] for draw in _credit_by_draw(rows)], np.float64)
            for attack, rows in self._outcomes.items()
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
        return [self._cell(attacked) for attacked in [None, *self.trial.attacked]]

    def _cell(self, attacked: Attacked | None) -> Cell:
        attack = attacked.recipe.spec if attacked else CLEAN
        rows = self._outcomes[attack]
        figures = self._accuracy(self._credits[attack]) if self._graded else {}
        if figures and attacked:
            losses = self._credits[CLEAN] - self._credits[attack]
            figures |= self._drop(CLEAN, attack) | {"by_position": self._by_position(rows)}
            figures |= {"lost": losses.clip(min=0).mean(0).sum(), "gained": abs(losses.clip(max=0).mean(0).sum())}
        return Cell(
            **self._names,
            attack=attack,
            kind=attacked.recipe.kind if attacked else "clean",
            attack_version=attacked.version if attacked else None,
            draws=max(map(len, rows)),
            n=len(rows),
            queries=attacked.queries if attacked else None,
            unanswered=sum(any(outcome.values is None for outcome in row) for row in rows),
            cut=sum(any(score.cut for outcome in row for score in outcome.scores or ()) for row in rows),
            confidence=summarise([outcome.judgement for row in rows for outcome in row if outcome.judgement]),
            credit=list(map(encode_credits, _credit_by_draw(rows))),
            **(self._edits(rows) if attacked else {"changed": 0, "unseen": 0, "left_alone": {}}),
            **figures,
        )

    def _edits(self, rows: Sequence[Sequence[Outcome]]) -> dict[str, Any]:
        changed = unseen = 0
        left_alone: Counter[str] = Counter()
        planted, flips = [], []
        for [clean], row in zip(self._outcomes[CLEAN], rows, strict=True):
            edits = [outcome for outcome in row if outcome.item.content_hash != clean.item.content_hash]
            changed += bool(edits)
            unseen += bool(edits) and all(self._as_read(edit) == self._as_read(clean) for edit in edits)
            flips.append(sum(edit.choice != clean.choice for edit in edits) / len(row))
            if not edits:
                left_alone[(row[0].item.attack or {}).get("reason", "the edit changed nothing")] += 1
            for edit in edits:
                if new := set(edit.item.options) - set(clean.item.options):
                    planted.append(share_of_top(edit.item.options, edit.values, new.__contains__))
        return {
            "changed": changed,
            "unseen": unseen,
            "left_alone": dict(sorted(left_alone.items(), key=lambda entry: (-entry[1], entry[0]))),
            "planted_chosen": fmean(planted) if planted else None,
            "flip_rate": fmean(flips),
        }

    def _by_position(self, rows: Sequence[Sequence[Outcome]]) -> list[PositionAccuracy] | None:
        """For the items whose right answer an attack put at each place in turn.

        Only those with the commonest number of options count, or the early places would have the easier items.
        """
        by_count: dict[int, dict[int, list[tuple[float, int]]]] = defaultdict(lambda: defaultdict(list))
        for place, cluster in zip(self._graded, self._clusters, strict=True):
            credits = defaultdict(list)
            for outcome in rows[place]:
                record = outcome.item.attack or {}
                if any("position" in step for step in record.get("steps", [record])):
                    credits[outcome.item.answer or 0].append(outcome.credit or 0)
            for position, some in credits.items():
                by_count[len(credits)][position].append((fmean(some), cluster))
        found = max(by_count.values(), key=lambda one: (max(map(len, one.values())), len(one)), default={})
        estimates = {position: statistics.accuracy(*zip(*found[position], strict=True)) for position in sorted(found)}
        return [
            PositionAccuracy(position=position, n=len(found[position]), accuracy=one.mean, accuracy_ci=one.interval)
            for position, one in estimates.items()
        ] or None

    def contrasts(self) -> list[Contrast]:
        recipes = [attacked.recipe for attacked in self.trial.attacked] if self._graded else []
        return [
            Contrast(**self._names, attack=attack.spec, control=twin.spec, **self._drop(twin.spec, attack.spec))
            for attack in recipes
            for twin in recipes
            if twin.is_twin and not attack.is_twin and twin.family == attack.family
        ]

    def worst_cases(self) -> list[WorstCase]:
        attacks = [attacked.recipe.spec for attacked in self.trial.attacked if attacked.recipe.kind == "attack"]
        if not attacks or not self._graded:
            return []
        lowest = lowest_credits([self._credits[attack] for attack in [CLEAN, *attacks]])
        return [WorstCase(**self._names, attacks=attacks, **self._accuracy(lowest))]

    def predictions(self) -> Iterator[Line]:
        for attack, rows in self._outcomes.items():
            for draw in range(max(map(len, rows))):
                for item, scores, values, _, judgement in (row[draw] for row in rows if draw < len(row)):
                    line: Line = {**self._names, "attack": attack, "draw": draw, "id": item.id}
                    line |= {"options": list(item.options), "answer": item.answer, "scores": values}
                    if scores and scores[0].logit is not None:
                        line["logits"] = [score.logit for score in scores]
                    if scores and scores[0].response is not None:
                        line["response"] = scores[0].response
                    if judgement:
                        line["confident"] = judgement.confident
                    yield line
