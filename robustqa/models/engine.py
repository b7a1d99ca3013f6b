"""What the transformer scorers share: loading, batching, and reading each distinct input once."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustqa.batching import batches_by_length
from robustqa.errors import ModelError, first_line
from robustqa.models.adapters import merge_adapter
from robustqa.models.base import Query, QueryError, Runtime, Scores
from robustqa.models.checkpoint import Checkpoint, loading, quiet
from robustqa.models.tokens import Encoded, Tokens, TooLongError
from robustqa.models.transformer import Transformer

NO_LIMIT = 10**9

Plan = TypeVar("Plan")
Row = TypeVar("Row")


@contextmanager
def running() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, ValueError) as error:
        raise ModelError(f"the model failed: {first_line(error)}") from error


class Engine(ABC, Generic[Plan]):
    """Turns each option into a plan (its exact input), and plans into scores."""

    auto_class: str
    head: str
    too_long_hint = ""

    def __init__(self, settings: Transformer, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.name, self.checkpoint, self.runtime = settings.target, checkpoint, runtime
        self._source: dict[str, Any] = {"revision": checkpoint.commit, "trust_remote_code": False}
        with loading(self.name):
            self.config = transformers.AutoConfig.from_pretrained(checkpoint.source, **self._source)
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                checkpoint.tokenizer.source, revision=checkpoint.tokenizer.commit, trust_remote_code=False
            )
        # Given no vocabulary file, transformers builds a tokenizer that knows only its special tokens.
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
            raise ModelError(f"{self.name} has no tokenizer files; save the tokenizer beside the model")
        self.tokens = Tokens(self.tokenizer)
        limit = self._model_limit()
        if settings.max_length and settings.max_length > limit:
            raise ModelError(f"max_length is {settings.max_length}, but {self.name} reads at most {limit} tokens")
        self.max_length = settings.max_length or limit
        self.tokens_per_batch = 1024 if runtime.device == "cpu" else 8192

    @abstractmethod
    def plan(self, query: Query, place: int) -> Plan: ...

    @abstractmethod
    def size(self, plan: Plan) -> int:
        """How much of `max_length` the plan takes."""

    @abstractmethod
    def score(self, queries: Sequence[Query]) -> list[Scores]: ...

    @abstractmethod
    def show_input(self, query: Query) -> list[str]: ...

    @abstractmethod
    def count_tokens(self, queries: Sequence[Query]) -> int: ...

    def places(self, query: Query) -> range:
        """The options that need a plan of their own."""
        return range(len(query.options))

    def plans(self, queries: Iterable[Query]) -> list[list[Plan]]:
        plans = []
        for query in queries:
            try:
                plans.append([self.plan(query, place) for place in self.places(query)])
            except TooLongError as error:
                raise QueryError(query, f"{error}{self.too_long_hint}") from None
            except ModelError as error:
                raise QueryError(query, str(error)) from None
        return plans

    def _model_limit(self) -> int:
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None) or NO_LIMIT
        if "roberta" in self.config.model_type or self.config.model_type in ("camembert", "mpnet", "longformer"):
            positions -= 2  # their positions start after the padding index
        return int(min(positions if positions > 0 else NO_LIMIT, self.tokenizer.model_max_length))

    @cached_property
    def model(self) -> Any:
        return self.load()

    def load(self, *, new_head: bool = False) -> Any:
        """With `new_head`, the layers above the encoder may start untrained."""
        with loading(self.name):
            model, report = getattr(transformers, self.auto_class).from_pretrained(
                self.checkpoint.source,
                dtype=getattr(torch, self.runtime.dtype),
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **self._source,
            )
            untrained = sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})
            if self.checkpoint.adapter:
                model, untrained = merge_adapter(model, self.checkpoint.adapter, untrained)
            if new_head:
                untrained = [key for key in untrained if not re.search("classifier|pooler|summary", key)]
            if untrained:
                raise ModelError(
                    f"{self.name} has no trained {self.head} head ({', '.join(untrained[:2])} would be random), "
                    "so its accuracy would be chance; fine-tune it with `robustqa train mcq:...`, or try another kind"
                )
            if not new_head:
                self.inspect(model)
            return model.to(self.runtime.device).eval()

    def write(self, folder: Path, more_weights: dict[str, Tensor] | None = None) -> None:
        weights = more_weights and self.model.state_dict() | more_weights
        with quiet():  # in one file, which is replaced atomically
            self.model.save_pretrained(folder, state_dict=weights, max_shard_size="1000GB")
            self.tokenizer.save_pretrained(folder)

    def inspect(self, model: Any) -> None:
        """A kind's own checks of the loaded model."""

    def batches(self, rows: Iterable[Row], length: Any) -> Iterator[list[Row]]:
        return batches_by_length(rows, length, self.tokens_per_batch)

    def padded(self, rows: Iterable[Sequence[int]], filler: int = 0) -> Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=filler).to(self.runtime.device)

    def encoder_inputs(self, batch: Sequence[Encoded]) -> dict[str, Tensor]:
        inputs = {
            "input_ids": self.padded((row.ids for row in batch), self.tokenizer.pad_token_id or 0),
            "attention_mask": self.padded([1] * len(row.ids) for row in batch),
        }
        if "token_type_ids" in self.tokenizer.model_input_names:
            inputs["token_type_ids"] = self.padded(row.segments for row in batch)
        return inputs

    def logits(self, inputs: dict[str, Any]) -> Tensor:
        with running():
            logits: Tensor = self.model(**inputs).logits
        return logits.float()

    def token_scores(self, inputs: dict[str, Any], wanted: Sequence[tuple[int, int, int]]) -> Tensor:
        """The log-probability and logit of each (row, position, token), projecting only those positions."""
        places = {place: number for number, place in enumerate(dict.fromkeys(entry[:2] for entry in wanted))}
        rows, positions = map(list, zip(*places, strict=True))
        narrowed = False

        def narrow(_module: Any, _inputs: Any, output: Any) -> None:
            nonlocal narrowed
            if getattr(output, "last_hidden_state", None) is not None and self.model.base_model is not self.model:
                output.last_hidden_state, narrowed = output.last_hidden_state[rows, positions][None], True

        with self.model.base_model.register_forward_hook(narrow):
            logits = self.logits(inputs)
        logits = logits[0] if narrowed else logits[rows, positions]
        numbers = [places[entry[:2]] for entry in wanted]
        chosen = logits[numbers, [token for *_, token in wanted]]
        return torch.stack([chosen - logits.logsumexp(1)[numbers], chosen], 1)
