"""Orders a scorer's queries, and cuts them into batches, so that it reads as few tokens as it can."""

from collections.abc import Iterable, Iterator, Sequence

from robustqa.batching import fill_batches
from robustqa.item import Item
from robustqa.models.base import BaseScorer, Query
from robustqa.models.prompts.format import PromptFormat, example_changes


def characters(queries: Iterable[Query | Item]) -> int:
    return sum(len(query.passage or "") + len(query.question) + sum(map(len, query.options)) for query in queries)


def in_order(scorer: BaseScorer, groups: Iterable[list[Query]]) -> list[list[Query]]:
    """Each group holds an item's versions, which stay together because they often share inputs.

    So do a subject's items, which share worked examples. Within it, similar lengths save padding.
    """
    if not scorer.reads_beginnings_once:
        return _longest_first(sorted(groups, key=lambda group: (group[0].subject or "", -characters(group))))
    has_examples = isinstance(scorer.format, PromptFormat) and bool(scorer.format.examples)
    parts: list[tuple[tuple[str, ...], list[Query]]] = []
    for group in groups:
        by_examples: dict[str, list[Query]] = {}
        for query in group:  # a version that rewords the examples shares more with other items than with its own
            by_examples.setdefault(example_changes(query.prompt) if has_examples else "", []).append(query)
        first = group[0]
        parts += (
            ((first.subject or "", changes, first.passage or "", first.question), part)
            for changes, part in by_examples.items()
        )
    return _longest_first([part for _, part in sorted(parts, key=lambda pair: pair[0])])


def _longest_first(groups: list[list[Query]]) -> list[list[Query]]:
    """Moves the longest item to the front, so that one that is too long for the model stops the run at once."""
    if groups:
        groups.insert(0, groups.pop(max(range(len(groups)), key=lambda index: characters(groups[index][:1]))))
    return groups


def _unpadded(groups: Iterable[Sequence[Query]], budget: int) -> Iterator[list[Sequence[Query]]]:
    batch: list[Sequence[Query]] = []
    total = 0
    for group in groups:
        size = characters(group)
        if batch and total + size > budget:
            yield batch
            batch, total = [], 0
        batch.append(group)
        total += size
    if batch:
        yield batch


def in_batches(scorer: BaseScorer, groups: Iterable[Sequence[Query]]) -> list[list[Query]]:
    """Consecutive groups, about as many at a time as the scorer asks for."""
    budget = scorer.characters_per_batch
    filled = _unpadded(groups, budget) if scorer.reads_beginnings_once else fill_batches(groups, characters, budget)
    return [[query for group in some for query in group] for some in filled]
