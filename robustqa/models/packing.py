"""Packs a prompt and its continuations into one row, under a tree-shaped attention mask.

Each continuation sees the prompt and itself, at the positions that it would have alone, so the
scores are those of separate rows while the prompt is read once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from robustqa.models.tokens import Ids

# These take positions and a mask from the caller, and mix tokens only by attention. Each has a test.
PACKABLE = frozenset(
    {"gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral"}
    | {"olmo", "olmo2", "opt", "phi", "phi3", "qwen2", "qwen3", "smollm3"}
)
MAX_BRANCH_TOKENS = 512  # attention costs the square of a row's length


class Request(NamedTuple):
    prompt: Ids
    continuation: Ids


@dataclass
class Row:
    """The last token of a continuation is only predicted, so it is not in the row."""

    prompt: Ids
    requests: list[Request] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.prompt) + sum(len(request.continuation) - 1 for request in self.requests)

    @property
    def is_tree(self) -> bool:
        return sum(len(request.continuation) > 1 for request in self.requests) > 1

    def layout(self) -> Iterator[tuple[int, int, int]]:
        """Each token, with its position and its branch. The prompt is branch 1, which leaves 0 for padding."""
        yield from ((token, position, 1) for position, token in enumerate(self.prompt))
        for branch, request in enumerate(self.requests, 2):
            tokens = enumerate(request.continuation[:-1], len(self.prompt))
            yield from ((token, position, branch) for position, token in tokens)

    def predictions(self) -> Iterator[tuple[Request, int, int]]:
        """Each token to score, with the place in the row that predicts it."""
        start = len(self.prompt)
        for request in self.requests:
            first, *rest = request.continuation
            yield request, len(self.prompt) - 1, first
            yield from ((request, place, token) for place, token in enumerate(rest, start))
            start += len(rest)


def packing_limit(config: Any) -> float:
    """The longest request that can be packed. Our mask would override a sliding window."""
    if config.model_type not in PACKABLE:
        return 0
    return getattr(config, "sliding_window", None) or float("inf")


def build_rows(requests: Iterable[Request], limit: float) -> list[Row]:
    alone = []
    shared: dict[Ids, list[Row]] = defaultdict(list)
    for request in dict.fromkeys(requests):
        prompt, continuation = request
        if len(continuation) > 1 and len(prompt) + len(continuation) > limit:
            alone.append(Row(prompt, [request]))
            continue
        rows = shared[prompt]
        if not rows or len(rows[-1]) - len(prompt) + len(continuation) > MAX_BRANCH_TOKENS:
            rows.append(Row(prompt))
        rows[-1].requests.append(request)
    return alone + [row for rows in shared.values() for row in rows]


def tree_mask(branches: Tensor, dtype: torch.dtype) -> Tensor:
    """An additive attention mask ``[row, 1, query, key]``."""
    queries, keys = branches[:, :, None], branches[:, None, :]
    visible = ((keys == 1) | (keys == queries)).tril()
    return torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)[:, None]
