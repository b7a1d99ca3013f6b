"""How a data set's passages fit a model."""

from collections.abc import Sequence

from robustqa.data.summary import spread
from robustqa.errors import ModelError
from robustqa.item import Item
from robustqa.models import MODELS
from robustqa.models.base import Query, QueryError, Runtime, Scorer


def describe_cuts(spec: str, items: Sequence[Item]) -> list[str]:
    """A sentence for the model, or for each member of an ensemble."""
    model = MODELS.build(spec)
    parts = model.scorer(Runtime("cpu")).parts
    names = [f"Member {number} of {model.label}" for number in range(1, len(parts) + 1)] if parts[1:] else [model.label]
    return [f"{name} {_describe(part, items)}." for name, part in zip(names, parts, strict=True)]


def _describe(scorer: Scorer, items: Sequence[Item]) -> str:
    measured = []
    for item in items:
        try:
            measured += [scorer.measure_passage(Query.of(item))] if item.passage else []
        except QueryError as error:
            raise ModelError(f"item {item.id}: {error}") from error
    if not measured:
        return "has no passage to cut"
    if None in measured:
        return "has no length limit that robustqa knows"
    lengths, cuts = zip(*filter(None, measured), strict=True)
    share = f"{sum(cuts):,} of {len(cuts):,} passages ({sum(cuts) / len(cuts):.1%})"
    return f"has no room for the whole of {share}. Tokens in a passage: {spread(lengths)}"
