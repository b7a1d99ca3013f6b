"""Scores an option by an encoder-decoder model's log-likelihood of it. The encoder reads each prompt once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from robustqa.errors import ModelError
from robustqa.models.base import Query
from robustqa.models.engine import running
from robustqa.models.likelihood import LikelihoodEngine, LikelihoodPlan
from robustqa.models.packing import Request
from robustqa.models.tokens import Ids, TooLongError


class Seq2SeqEngine(LikelihoodEngine):
    @cached_property
    def _decoder_opening(self) -> Ids:
        """The start token, and any that the tokenizer puts before a text, as BART's does."""
        start = getattr(self.config, "decoder_start_token_id", None)
        start = self.tokenizer.pad_token_id if start is None else start
        return (start, *self.tokens.frame(()).ids[: self.tokens.start_of_first_text(1)])

    def plan(self, query: Query, place: int) -> LikelihoodPlan:
        prompt, continuation = self.split(query, place)
        scored = self.tokens.parts(continuation)
        if not scored:
            raise ModelError(f"the tokenizer makes no token of the option {query.options[place]!r}")
        if len(self._decoder_opening + scored) > self.max_length:
            raise TooLongError(len(self._decoder_opening + scored), self.max_length)
        ids, cut = self.prompt_ids(prompt)
        baseline = Request(self.tokens.frame(()).ids, scored) if self.settings.norm == "pmi" else None
        return LikelihoodPlan(Request(ids, scored), baseline, self.divisor(continuation, len(scored)), cut)

    def size(self, plan: LikelihoodPlan) -> int:
        return len(plan.request.prompt)

    def log_likelihoods(self, requests: Iterable[Request]) -> Iterator[tuple[list[Request], Tensor]]:
        by_prompt: dict[Ids, list[Request]] = defaultdict(list)
        for request in requests:
            by_prompt[request.prompt].append(request)
        for prompts in self.batches(by_prompt, len):
            mask = self.padded([1] * len(prompt) for prompt in prompts)
            with running():
                states = self.model.get_encoder()(input_ids=self.padded(prompts), attention_mask=mask).last_hidden_state
            asked = [(row, request) for row, prompt in enumerate(prompts) for request in by_prompt[prompt]]
            for batch in self.batches(asked, lambda entry: len(entry[1].prompt) // 8 + len(entry[1].continuation)):
                rows, some = self.padded([[row for row, _ in batch]])[0], [request for _, request in batch]
                yield some, self._decode(states[rows.to(states.device)], mask[rows], some)

    def _decode(self, states: Tensor, mask: Tensor, requests: Sequence[Request]) -> Tensor:
        inputs = {
            "encoder_outputs": BaseModelOutput(states),
            "attention_mask": mask,
            "decoder_input_ids": self.padded(self._decoder_opening + request.continuation[:-1] for request in requests),
            "use_cache": False,
        }
        log_probabilities = self.logits(inputs)[:, len(self._decoder_opening) - 1 :].log_softmax(2)
        targets = self.padded((request.continuation for request in requests), -1)
        chosen = log_probabilities.gather(2, targets.clamp(min=0)[..., None])[..., 0]
        return chosen.masked_fill(targets < 0, 0).sum(1)

    def count_tokens(self, queries: Sequence[Query]) -> int:
        requests = self.requests(self.plans(queries))
        prompts = {request.prompt for request in requests}
        return sum(map(len, prompts)) + sum(len(request.continuation) for request in requests)
