"""Scores an option by a left-to-right language model's log-likelihood of it, or of its letter."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from robustqa.errors import ModelError
from robustqa.models.base import Query
from robustqa.models.likelihood import LikelihoodEngine, LikelihoodPlan
from robustqa.models.packing import Request, Row, build_rows, packing_limit, tree_mask
from robustqa.models.templates import stripped
from robustqa.models.tokens import RESERVE_STEP, Ids, cut_passage, shared_start


class CausalEngine(LikelihoodEngine):
    @property
    def _empty_prompt(self) -> Ids:
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return (token,)
        raise ModelError(f"{self.name} has no BOS or EOS token to stand for an empty prompt")

    def plan(self, query: Query, place: int) -> LikelihoodPlan:
        prompt, continuation = self.split(query, place)
        ids = self.tokens.parts(prompt + continuation)
        # A token that spans the boundary is the option's, so the option always has one.
        scored = len(ids) - shared_start(
            self.tokens.parts(stripped(prompt) if self.settings.independent else prompt), ids
        )
        if not scored:
            raise ModelError(f"the tokenizer makes no token of the option {query.options[place]!r}")
        opening = self.opening(ids)
        excess = len(opening) + len(ids) - self.max_length
        if excess > 0:
            passage = self.tokens.passage_range(prompt, ids[:-scored])
            roomier = excess + -scored % RESERVE_STEP
            ids = cut_passage(ids, passage, roomier if roomier < len(passage) else excess, self.max_length)
        request = Request(opening + ids[:-scored] or self._empty_prompt, ids[-scored:])
        baseline = Request(self._empty_prompt, request.continuation) if self.settings.norm == "pmi" else None
        return LikelihoodPlan(request, baseline, self.divisor(continuation, scored), excess > 0)

    def size(self, plan: LikelihoodPlan) -> int:
        return len(plan.request.prompt) + len(plan.request.continuation)

    def _inputs(self, batch: Sequence[Row]) -> dict[str, Any]:
        columns = zip(*(zip(*row.layout(), strict=True) for row in batch), strict=True)
        ids, positions, branches = map(self.padded, columns)
        inputs = {"input_ids": ids, "attention_mask": (branches > 0).long(), "use_cache": False}
        if batch[0].is_tree:
            inputs |= {"attention_mask": tree_mask(branches, self.model.dtype), "position_ids": positions}
        return inputs

    def log_likelihoods(self, requests: Iterable[Request]) -> dict[Request, float]:
        rows = build_rows(requests, packing_limit(self.config))
        totals: dict[Request, float] = defaultdict(float)
        for is_tree in (True, False):
            for batch in self.batches((row for row in rows if row.is_tree == is_tree), len):
                predictions = [(number, *entry) for number, row in enumerate(batch) for entry in row.predictions()]
                wanted = [(number, place, token) for number, _, place, token in predictions]
                scores = self.token_scores(self._inputs(batch), wanted)[:, 0].tolist()
                for (_, request, *_), log_probability in zip(predictions, scores, strict=True):
                    totals[request] += log_probability
        return totals

    def count_tokens(self, queries: Sequence[Query]) -> int:
        return sum(map(len, build_rows(self.requests(self.plans(queries)), packing_limit(self.config))))
