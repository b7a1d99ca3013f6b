"""How often the right answer is still the only right one after an attack.

`sample` writes 100 attacked items for each attack, to be labelled; it needs ROBUSTQA_DATA with its layouts folder.
`score` gives the shares from a file of labels.
"""

import csv
import json
import os
from collections import defaultdict
from pathlib import Path

import click

from robustqa import Item, load_items
from robustqa.api import one_recipe
from robustqa.evaluation.examiner import examining
from robustqa.evaluation.statistics import accuracy
from robustqa.hashing import digest
from robustqa.models import MODELS
from robustqa.models.base import Runtime

MODEL = "causal:HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = {"arc": "ARC-Challenge-Dev.jsonl", "mmlu": "mmlu-college_chemistry_test.csv", "race": "race"}
MIXED = {"csqa:dev": 30, "obqa:test": 15, "arc": 25, "mmlu": 15, "race": 15}
PLAN = dict.fromkeys(("srl", "srl-worst", "magnet", "add-sentence"), MIXED)
PLAN["passage-distractor"] = {"race": 50, "recam1:dev": 50}


def is_fresh(item: Item) -> bool:
    """The attacks' rules were written from the other half of the passages and questions."""
    return int(digest("half", item.passage or item.question), 16) % 2 == 1


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("out", type=click.File("w", encoding="utf-8"))
def sample(out) -> None:
    with examining(MODELS.build(MODEL).scorer(Runtime()), "searching") as judge:
        for attack, counts in PLAN.items():
            for data, count in counts.items():
                pool = load_items(Path(os.environ["ROBUSTQA_DATA"], "layouts", FILES[data]) if data in FILES else data)
                fresh = sorted(filter(is_fresh, pool), key=lambda item: digest(attack, item.content_hash))
                attacked = one_recipe(attack).apply(fresh[: 3 * count // 2 + 5], pool, seed=0, judge=judge).draws[0]
                for item in [item for item in attacked if item.attack["changed"]][:count]:
                    print(json.dumps({"name": attack, "data": data, **item.to_json()}), file=out, flush=True)


@main.command()
@click.argument("labels", type=click.File(encoding="utf-8"))
def score(labels) -> None:
    verdicts = defaultdict(list)
    for row in csv.DictReader(labels):
        verdicts[row["attack"]].append(row["label"] == "valid")
    for attack, valid in verdicts.items():
        low, high = accuracy(valid, range(len(valid))).interval
        print(f"| `{attack}` | {sum(valid)} of {len(valid)} | {low:.1%} to {high:.1%} |")


if __name__ == "__main__":
    main()
