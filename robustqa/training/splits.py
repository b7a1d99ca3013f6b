"""Which items are trained on, and which choose the best epoch."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from robustqa.data.base import Dataset
from robustqa.data.leaks import all_marks, find_leaks, mark
from robustqa.display import counted
from robustqa.errors import TrainingError
from robustqa.hashing import digest
from robustqa.item import Item
from robustqa.training.job import TrainingJob

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    train: list[Item]
    dev: list[Item]
    dropped: int


def _answered(datasets: Sequence[Dataset], limit: int | None, seed: int) -> list[Item]:
    items = []
    for dataset in datasets:
        chosen = dataset.sample(limit, seed)
        known = [item for item in chosen if item.answer is not None]
        if not known:
            raise TrainingError(f"{dataset.name} has no answers; if its file has them, name the column with answer=")
        if len(known) < len(chosen):
            logger.warning("%s: leaving out %s with no answer", dataset.name, counted(len(chosen) - len(known), "item"))
        items += known
    return items


def hold_out(items: Sequence[Item], seed: int) -> tuple[list[Item], list[Item]]:
    """Items on one passage, or copies of one question, stay on one side."""
    groups: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        groups[digest("hold out", seed, mark(item.passage or item.question))].append(item)
    kept: list[Item] = []
    held: list[Item] = []
    wanted = math.ceil(HELD_OUT_SHARE * len(items))
    for _, group in sorted(groups.items()):
        (held if len(held) < wanted and len(held) + len(group) <= 1.5 * wanted else kept).extend(group)
    if not kept or len(held) < wanted / 2:
        raise TrainingError("there are too few distinct questions or passages to hold out a tenth; name dev data")
    return kept, held


def split(job: TrainingJob) -> Splits:
    settings = job.settings
    items = _answered(job.data, settings.limit, settings.seed)
    shared: set[Item] = set()
    for other in {dataset.spec: dataset for dataset in [*job.dev, *job.evaluation]}.values():
        leaked, parts = find_leaks(items, all_marks(other.items))
        shared.update(leaked)
        if leaked:
            remedy = "left out" if settings.drop_overlap else "--drop-overlap (drop_overlap = true) leaves them out"
            count = counted(len(leaked), "training item")
            logger.warning("%s shares text with %s (%s); %s", other.name, count, parts, remedy)
    kept = [item for item in items if not (settings.drop_overlap and item in shared)]
    if not kept:
        raise TrainingError("every training item overlaps the dev or evaluation data, so none is left")
    train, dev = (kept, _answered(job.dev, None, 0)) if job.dev else hold_out(kept, settings.seed)
    return Splits(train, dev, len(items) - len(kept))
