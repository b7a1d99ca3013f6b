"""From the log-likelihoods of continuations to scores, for any model that can give them."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robustqa.hashing import digest
from robustqa.models.base import Query, Score, Scores
from robustqa.models.packing import Request
from robustqa.models.prompting import PromptedEngine
from robustqa.models.tokens import Ids


class LikelihoodPlan(NamedTuple):
    request: Request
    baseline: Request | None  # the continuation with no prompt, for PMI
    divisor: int
    cut: bool


class LikelihoodEngine(PromptedEngine[LikelihoodPlan]):
    @abstractmethod
    def log_likelihoods(self, requests: Iterable[Request]) -> dict[Request, float]: ...

    def requests(self, plans: Iterable[list[LikelihoodPlan]]) -> list[Request]:
        return list(dict.fromkeys(request for options in plans for plan in options for request in plan[:2] if request))

    def score(self, queries: Sequence[Query]) -> list[Scores]:
        plans = self.plans(queries)
        totals = self.log_likelihoods(self.requests(plans))

        def combine(plan: LikelihoodPlan) -> Score:
            value = totals[plan.request] - (totals[plan.baseline] if plan.baseline else 0)
            return Score(value / plan.divisor, None, digest(plan.request, plan.divisor), plan.cut)

        return [list(map(combine, options)) for options in plans]

    def show_input(self, query: Query) -> list[str]:
        continuations: dict[Ids, list[str]] = defaultdict(list)
        for plan in self.plans([query])[0]:
            continuations[plan.request.prompt].append(self.tokens.show(plan.request.continuation))
        return [f"{self.tokens.show(prompt)} scores {', '.join(found)}" for prompt, found in continuations.items()]
