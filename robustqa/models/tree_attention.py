"""Attention within a tree of tokens, at a cost that follows the tree's depth and not its size.

The row is cut into blocks. In depth-first order, all that a block can see is itself and its first token's ancestors,
so those are its only keys. The model's own attention function then takes the blocks as a batch.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from robustqa.models.devices import send
from robustqa.models.packing import Tree

NAME = "robustqa_tree"
SMALLEST_BLOCK = 32


def _blocks(tokens: int, width: int, device: torch.device | str) -> Tensor:
    """The places in each block. The last token fills up the last block."""
    return torch.arange(tokens + -tokens % width, device=device).clamp(max=tokens - 1).view(-1, width)


def tree_inputs(tree: Tree, device: str, dtype: torch.dtype) -> dict[str, Any]:
    width = max(SMALLEST_BLOCK, max(tree.positions) // 4)
    queries, ends = _blocks(len(tree), width, "cpu"), torch.tensor(tree.ends)
    needed = (torch.arange(len(tree)) <= queries[:, -1:]) & (ends > queries[:, :1])
    # A block that needs fewer keys than another gets some that the mask hides.
    keys = needed.byte().argsort(dim=1, descending=True, stable=True)[:, : int(needed.sum(1).max())]
    queries, keys, ends = (send(tensor, device) for tensor in (queries[:, None, :, None], keys, ends[keys]))
    hidden = (queries < keys[:, None, None]) | (queries >= ends[:, None, None])
    return {
        "input_ids": send([tree.ids], device),
        "position_ids": send([tree.positions], device),
        "attention_mask": torch.zeros_like(hidden, dtype=dtype).masked_fill(hidden, torch.finfo(dtype).min),
        "tree_keys": keys,
    }


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor,
    *,
    tree_keys: Tensor,
    own_attention: str,
    **settings: Any,
) -> tuple[Tensor, None]:
    def gather(states: Tensor, places: Tensor) -> Tensor:
        chosen = states[0].transpose(0, 1).index_select(0, places.flatten())
        return chosen.view(*places.shape, *chosen.shape[1:]).transpose(1, 2)

    tokens = query.shape[2]
    eager = sys.modules[type(module).__module__].eager_attention_forward
    output, _ = AttentionInterface().get(own_attention, eager)(
        module,
        gather(query, _blocks(tokens, attention_mask.shape[2], query.device)),
        gather(key, tree_keys),
        gather(value, tree_keys),
        attention_mask,
        **settings,
    )
    return output.flatten(0, 1)[None, :tokens], None


AttentionInterface.register(NAME, _attend)


@contextmanager
def reading_trees(model: Any) -> Iterator[dict[str, str]]:
    """Gives what the model must be passed beside `tree_inputs`."""
    own, model.config._attn_implementation = model.config._attn_implementation, NAME
    try:
        yield {"own_attention": own}
    finally:
        model.config._attn_implementation = own
