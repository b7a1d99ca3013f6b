"""The reasoning module (Oh et al., 4.3.5): an option's score from its text vector and the question's graph."""

import math

import torch
from torch import Tensor, nn

from robustqa.models.acp import Variant
from robustqa.models.acp.batches import LINK_KINDS_PER_RELATION, GraphBatch
from robustqa.models.acp.graph_transformer import GraphTransformer
from robustqa.models.acp.layout import Layout, Sizes
from robustqa.models.acp.paths import Relations

TEXT_DROPOUT = 0.1  # as in the text-only model's head


class Join(nn.Module):
    """A transformer layer over one option's two vectors.

    The paper's graph vector is the same for every option, so under a linear head it would cancel in the softmax.
    """

    def __init__(self, sizes: Sizes, text_width: int) -> None:
        super().__init__()
        self.project = nn.Linear(sizes.width, text_width)
        heads = math.gcd(text_width, sizes.heads)
        self.layer = nn.TransformerEncoderLayer(
            text_width, heads, sizes.feed_forward, sizes.dropout, batch_first=True, norm_first=True
        )
        self.dropout, self.score = nn.Dropout(TEXT_DROPOUT), nn.Linear(text_width, 1, bias=False)
        nn.init.normal_(self.score.weight, std=0.02)
        # Training starts from the text-only model, whose vector an untrained graph would drown.
        for last in (self.layer.self_attn.out_proj, self.layer.linear2):
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)

    def forward(self, text: Tensor, graph: Tensor) -> Tensor:
        joined = self.layer(torch.stack([text, self.project(graph).to(text.dtype)], 1))
        scores: Tensor = self.score(self.dropout(joined[:, 0]))
        return scores[:, 0]


class OptionAttention(nn.Module):
    """Ours, and not the paper's: an option reads the nodes, each marked with the option's links to it."""

    def __init__(self, sizes: Sizes, text_width: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(text_width), nn.Linear(text_width, sizes.width))
        self.attention = nn.MultiheadAttention(sizes.width, sizes.heads, sizes.dropout, batch_first=True)

    def forward(self, text: Tensor, nodes: Tensor, present: Tensor) -> Tensor:
        read: Tensor = self.attention(self.query(text)[:, None], nodes, nodes, ~present, need_weights=False)[0]
        return read[:, 0]


class Reasoner(nn.Module):
    """No layer looks across options."""

    def __init__(self, variant: Variant, layout: Layout, vectors: Tensor | None, text_width: int) -> None:
        super().__init__()
        sizes, relations = layout.sizes, Relations(layout.relations).count
        self.graph = None if vectors is None else GraphTransformer(sizes, vectors, relations)
        self.links = None if variant == "paper" else nn.Embedding(relations * LINK_KINDS_PER_RELATION, sizes.width)
        self.attention = OptionAttention(sizes, text_width) if variant == "option-aware" else None
        self.join = Join(sizes, text_width)

    def forward(self, text: Tensor, graphs: GraphBatch | None, owners: Tensor, links: Tensor) -> Tensor:
        """Each option has a row of `text`, a graph's place in `owners`, and any rows of `links`."""
        (options, places, kinds), parts = links.T, []
        if self.links is not None:
            counts = self.links.weight.new_zeros(len(text), self.links.num_embeddings)
            counts.index_put_((options, kinds), counts.new_ones(()), accumulate=True)
            parts.append(counts.log1p() @ self.links.weight)
        if self.graph is not None and graphs is not None:
            nodes = self.graph(graphs)
            parts.append(nodes[:, 0].index_select(0, owners))
            if self.attention is not None and self.links is not None:
                own = nodes.index_select(0, owners)
                marks = self.links(kinds).to(own.dtype)
                marked = own.flatten(0, 1).index_add(0, options * own.shape[1] + places, marks).view_as(own)
                parts.append(self.attention(text, marked, graphs.present[owners]))
        scores: Tensor = self.join(text, sum(parts))
        return scores
