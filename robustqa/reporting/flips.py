"""Finds the items that a model had most firmly right, and then most firmly wrong."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from robustqa.evaluation.credit import top_places
from robustqa.evaluation.run import Line, Run
from robustqa.reporting.diffs import DiffLine, diff_items

FLIPS_SHOWN = 3  # for each data set and model


@dataclass(frozen=True)
class Flip:
    attack: str
    id: str
    lines: list[DiffLine]


def _margin(line: Line) -> float:
    """How far the right answer leads the best wrong option; 0 where that is not defined."""
    if line["answer"] is None:
        return 0.0
    if line["scores"] is None:
        return -sys.float_info.min  # no answer is wrong, though less firmly than any wrong answer
    right = line["options"][line["answer"]]
    scored = list(zip(line["options"], line["scores"], strict=True))
    wrong = [score for option, score in scored if option != right]
    return float(max(score for option, score in scored if option == right) - max(wrong)) if wrong else 0.0


def _ranked(run: Run) -> Iterator[list[Line]]:
    """For each attack and ablation cell, its right-to-wrong predictions, worst first."""
    lines = defaultdict(list)
    for line in run.predictions:
        lines[line["dataset"], line["model"], line["attack"]].append(line)
    for cell in sorted(run.cells, key=lambda cell: cell.kind != "attack"):
        if cell.kind in ("attack", "ablation"):
            before = {line["id"]: _margin(line) for line in lines[cell.dataset, cell.model, "clean"]}
            attacked = lines[cell.dataset, cell.model, cell.attack]
            flipped = [line for line in attacked if before[line["id"]] > 0 > _margin(line)]
            yield sorted(flipped, key=lambda line: -min(before[line["id"]], -_margin(line)))


def _worst_flips(run: Run) -> dict[tuple[str, str], list[Flip]]:
    candidates: dict[tuple[str, str], dict[str, Line]] = defaultdict(dict)
    for turn in zip_longest(*_ranked(run)):  # the attacks take turns, so that each is shown
        for line in filter(None, turn):
            candidates[line["dataset"], line["model"]].setdefault(line["id"], line)

    def flip(line: Line) -> Flip:
        return Flip(line["attack"], line["id"], diff_items(*run.attacked_item(line), top_places(line["scores"])))

    return {key: list(map(flip, islice(found.values(), FLIPS_SHOWN))) for key, found in candidates.items()}


def worst_flips(run: Run) -> dict[tuple[str, str], list[Flip]]:
    """By data set and model. Empty for a run without its predictions and items."""
    try:
        return _worst_flips(run) if run.item_lines and run.predictions else {}
    except (LookupError, TypeError, ValueError) as error:
        raise run.mismatch() from error
