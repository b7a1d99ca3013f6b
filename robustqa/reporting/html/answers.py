"""Each prediction beside its item, and beside what the model said before the attack."""


from typing import NamedTuple

from robustqa.errors import DataError
from robustqa.evaluation.credit import credit
from robustqa.evaluation.results import Cell
from robustqa.evaluation.run import ITEMS, PREDICTIONS, Line, Run
from robustqa.item import Item

CellKey = tuple[str, str, str]  # data set, model, attack


class Answer(NamedTuple):
    line: Line
    clean: Item
    item: Item
    credit: float | None
    before: "Answer | None"  # on the clean item; None if this is that answer

    @property
    def shift(self) -> float:
        """The credit that the attack added."""
        return (self.credit or 0) - (self.before.credit or 0) if self.before else 0


Answers = dict[CellKey, list[Answer]]


def key_of(cell: Cell) -> CellKey:
    return cell.dataset, cell.model, cell.attack


def _paired(run: Run) -> Answers:
    items = {(l["dataset"], l["attack"], l["draw"], l["item"]["id"]): l["item"] for l in run.item_lines}
    answers: Answers = {key_of(cell): [] for cell in run.cells}
    unattacked: dict[tuple[str, str, str], Answer] = {}
    for line in run.predictions:
        earned = credit(line["options"], line["answer"], line["scores"])
        key = line["dataset"], line["model"], line["id"]
        before = None if line["attack"] == "clean" else unattacked[key]
        c = items[line["dataset"], "clean", 0, line["id"]]
        pair = Item(**c), Item(**c | items[line["dataset"], line["attack"], line["draw"], line["id"]])
        answer = Answer(line, *pair, None if earned is None else float(earned), before)
        unattacked.setdefault(key, answer)
        answers[line["dataset"], line["model"], line["attack"]].append(answer)
    return answers


def read_answers(run: Run) -> Answers:
    """Empty for a run without its predictions and items."""
    try:
        return _paired(run) if run.item_lines and run.predictions else {}
    except (LookupError, TypeError, ValueError) as error:
        raise DataError(f"{ITEMS} and {PREDICTIONS} in {run.folder} do not match; report results.json alone") from error
