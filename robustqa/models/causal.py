"""Scores an option by a left-to-right language model's log-likelihood of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from transformers import MODEL_FOR_MASKED_LM_MAPPING

from robustqa.errors import ModelError
from robustqa.hashing import digest
from robustqa.item import BLANK
from robustqa.models.base import Query, Runtime, Score, Scores
from robustqa.models.checkpoint import Checkpoint
from robustqa.models.engine import Engine
from robustqa.models.kinds import CausalLM
from robustqa.models.packing import Request, Row, build_rows, packing_limit, tree_mask
from robustqa.models.templates import Part, fill, place_of, stripped
from robustqa.models.tokens import Ids, cut_passage, shared_start

# Room for a continuation is kept in steps, so that options of similar length share one cut prompt.
RESERVE_STEP = 16


class CausalPlan(NamedTuple):
    request: Request
    baseline: Request | None  # the continuation with no prompt, for PMI
    divisor: int
    cut: bool


class CausalEngine(Engine[CausalPlan]):
    auto_class = "AutoModelForCausalLM"
    head = "language model"

    def __init__(self, settings: CausalLM, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(settings, checkpoint, runtime)
        # transformers would load BERT or BART as a causal model, and give scores that mean nothing.
        reads_both_ways = type(self.config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(self.config, "is_decoder", 0)
        if reads_both_ways or self.config.is_encoder_decoder:
            raise ModelError(f"{self.name} is a {self.config.model_type} model, which is not causal; try mlm:")
        self.norm = settings.norm
        template = settings.template if "{passage}" in settings.template else r"{passage}\n" + settings.template
        gap = "" if template.endswith((" ", r"\n", r"\t")) else " "
        self.template = template if "{option}" in template else f"{template}{gap}{{option}}"

    @cached_property
    def _opening(self) -> Ids:
        """A BOS token, if the tokenizer puts one before a text."""
        bos = self.tokenizer.bos_token_id
        return (bos,) if self.tokenizer("a")["input_ids"][0] == bos else ()

    @property
    def _empty_prompt(self) -> Ids:
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return (token,)
        raise ModelError(f"{self.name} has no BOS or EOS token to stand for an empty prompt")

    def _split(self, query: Query, option: str) -> tuple[list[Part], list[Part]]:
        """The prompt and the continuation."""
        before, blank, after = query.question.partition(BLANK)
        parts = fill(self.template, {"passage": query.passage, "question": before, "option": option})
        if blank:
            return parts[: (place_of(parts, "question") or 0) + 1], [Part(option + after, "option")]
        place = place_of(parts, "option")
        return parts[:place], parts[place:]

    def plan(self, query: Query, option: str) -> CausalPlan:
        prompt, continuation = self._split(query, option)
        ids = self.tokens.parts(prompt + continuation)
        # A token that spans the boundary is the option's, so the option always has one.
        scored = len(ids) - shared_start(self.tokens.parts(stripped(prompt)), ids)
        if not scored:
            raise ModelError(f"the tokenizer makes no token of the option {option!r}")
        opening = () if ids[:1] == self._opening else self._opening
        excess = len(opening) + len(ids) - self.max_length
        if excess > 0:
            passage = self.tokens.passage_range(prompt, ids[:-scored])
            roomier = excess + -scored % RESERVE_STEP
            ids = cut_passage(ids, passage, roomier if roomier < len(passage) else excess, self.max_length)
        request = Request(opening + ids[:-scored] or self._empty_prompt, ids[-scored:])
        divisor = {"char": sum(len(part.text) for part in continuation), "token": scored}.get(self.norm, 1)
        baseline = Request(self._empty_prompt, request.continuation) if self.norm == "pmi" else None
        return CausalPlan(request, baseline, divisor, excess > 0)

    def _rows(self, plans: Iterable[list[CausalPlan]]) -> list[Row]:
        requests = (request for options in plans for plan in options for request in plan[:2] if request)
        return build_rows(requests, packing_limit(self.config))

    def _inputs(self, batch: Sequence[Row]) -> dict[str, Any]:
        columns = zip(*(zip(*row.layout(), strict=True) for row in batch), strict=True)
        ids, positions, branches = map(self.padded, columns)
        inputs = {"input_ids": ids, "attention_mask": (branches > 0).long(), "use_cache": False}
        if len(batch[0].requests) > 1:
            inputs |= {"attention_mask": tree_mask(branches, self.model.dtype), "position_ids": positions}
        return inputs

    def score(self, queries: Sequence[Query]) -> list[Scores]:
        plans = self.plans(queries)
        rows = self._rows(plans)
        totals: dict[Request, float] = defaultdict(float)
        for packed in (True, False):
            for batch in self.batches((row for row in rows if (len(row.requests) > 1) == packed), len):
                predictions = [(number, *entry) for number, row in enumerate(batch) for entry in row.predictions()]
                wanted = [(number, place, token) for number, _, place, token in predictions]
                scores = self.token_scores(self._inputs(batch), wanted)
                for (_, request, *_), (log_probability, _) in zip(predictions, scores, strict=True):
                    totals[request] += log_probability

        def combine(plan: CausalPlan) -> Score:
            value = totals[plan.request] - (totals[plan.baseline] if plan.baseline else 0)
            return Score(value / plan.divisor, None, digest(plan.request, plan.divisor), plan.cut)

        return [list(map(combine, options)) for options in plans]

    def show_input(self, query: Query) -> list[str]:
        continuations: dict[Ids, list[str]] = defaultdict(list)
        for plan in self.plans([query])[0]:
            continuations[plan.request.prompt].append(self.tokens.show(plan.request.continuation))
        return [f"{self.tokens.show(prompt)} scores {', '.join(found)}" for prompt, found in continuations.items()]

    def count_tokens(self, queries: Sequence[Query]) -> int:
        return sum(map(len, self._rows(self.plans(queries))))
