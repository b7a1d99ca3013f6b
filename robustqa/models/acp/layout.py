"""acp.json: what is needed, beside the weights, to build a checkpoint's network again."""

from typing import Literal

from pydantic import BaseModel

LAYOUT = "acp.json"


class Sizes(BaseModel, frozen=True):
    layers: int
    heads: int
    width: int
    feed_forward: int
    dropout: float
    relation_width: int
    gru_layers: int
    gru_width: int
    character_width: int
    character_filters: int


SIZES = {
    "paper": Sizes(
        layers=4,
        heads=8,
        width=512,
        feed_forward=1024,
        dropout=0.2,
        relation_width=100,
        gru_layers=2,
        gru_width=256,
        character_width=32,
        character_filters=256,
    ),
    "small": Sizes(
        layers=2,
        heads=4,
        width=64,
        feed_forward=128,
        dropout=0.1,
        relation_width=16,
        gru_layers=1,
        gru_width=24,
        character_width=16,
        character_filters=32,
    ),
}


class Layout(BaseModel, frozen=True):
    format: Literal[1] = 1
    sizes: Sizes
    relations: list[str]
    words: list[str]  # of the GloVe table
