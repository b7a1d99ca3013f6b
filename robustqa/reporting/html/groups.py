"""Accuracy within groups of items: by planted role, passage length and answer position."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from robustqa.evaluation.results import Cell, Interval, Results
from robustqa.reporting.findings import no_effect
from robustqa.reporting.html.answers import Answer, Answers, key_of

LENGTH_GROUPS = 4


class Group(NamedTuple):
    label: str
    n: int
    accuracy: float
    interval: Interval | None = None
    before: float | None = None  # the same items' clean accuracy


class Breakdown(NamedTuple):
    cell: Cell
    groups: list[Group]
    others: dict[str, dict[str, float]]  # accuracy, by attack and then by group


def _groups(answers: Iterable[Answer], label_of: Callable[[Answer], Iterable[str]]) -> dict[str, Group]:
    members: dict[str, dict[str, list[Answer]]] = defaultdict(lambda: defaultdict(list))
    for answer in answers:
        if answer.credit is not None:
            for label in label_of(answer):
                members[label][answer.clean.id].append(answer)
    found = {}
    for label, items in members.items():
        after = fmean(fmean(one.credit or 0 for one in draws) for draws in items.values())
        before = [draws[0].before.credit or 0 for draws in items.values() if draws[0].before]
        found[label] = Group(label, len(items), after, None, fmean(before) if before else None)
    return found


def _roles(record: Mapping[str, Any]) -> Iterator[str]:
    if isinstance(record.get("role"), str):
        yield record["role"]
    for step in record.get("steps", ()):
        yield from _roles(step)


def by_role(results: Results, answers: Answers) -> list[Breakdown]:
    made = []
    for cell in results.cells:
        if cell.kind == "attack" and not no_effect(cell):
            found = _groups(answers.get(key_of(cell), ()), lambda answer: set(_roles(answer.item.attack or {})))
            made += [Breakdown(cell, [found[role] for role in sorted(found)], {})] if found else []
    return made


def _length_labels(clean: Iterable[Answer]) -> dict[str, str]:
    """By item id, shortest first. The groups are of about equal size, and no length is in two."""
    lengths = sorted((len(one.clean.passage.split()), one.clean.id) for one in clean if one.clean.passage)
    if not lengths:
        return {}
    starts = sorted({lengths[len(lengths) * part // LENGTH_GROUPS][0] for part in range(LENGTH_GROUPS)})
    bins = defaultdict(list)
    for length, name in lengths:
        bins[bisect_right(starts, length)].append((length, name))
    labels = {}
    for members in bins.values():
        low, high = members[0][0], members[-1][0]
        labels |= dict.fromkeys((name for _, name in members), f"{low:,}" + f"\u2013{high:,}" * (high > low))
    return labels


def by_length(results: Results, answers: Answers) -> list[Breakdown]:
    made = []
    for clean in (cell for cell in results.cells if cell.kind == "clean"):
        labels = _length_labels(answers.get(key_of(clean), ()))
        if not labels:
            continue
        found = {
            cell.attack: _groups(answers[key_of(cell)], lambda one: [labels[one.clean.id]] if one.clean.passage else [])
            for cell in results.cells
            if (cell.dataset, cell.model) == (clean.dataset, clean.model) and (cell is clean or not no_effect(cell))
        }
        own = found.pop(clean.attack)
        others = {attack: {label: one.accuracy for label, one in groups.items()} for attack, groups in found.items()}
        made += [Breakdown(clean, [own[label] for label in dict.fromkeys(labels.values()) if label in own], others)] if own else []
    return made


def by_position(results: Results, answers: Answers) -> list[Breakdown]:
    made = []
    for cell in results.cells:
        if cell.kind == "clean":
            found = _groups(answers.get(key_of(cell), ()), lambda answer: [str(answer.line["answer"] + 1)])
            made += [Breakdown(cell, [found[place] for place in sorted(found, key=int)], {})] if found else []
    return made
