"""Gives lm-evaluation-harness the rows of a task, wherever this folder is."""

import json
from pathlib import Path

import datasets


def load(robustqa_rows, **_):
    with Path(__file__).with_name(robustqa_rows).open(encoding="utf-8-sig") as file:
        rows = [json.loads(line) for line in file if line.strip()]
    docs = [
        {"id": row["id"], "prompt": row["prompt"], "choices": row["choices"], "gold": row["answer"] or 0}
        for row in rows
    ]
    return {"test": datasets.Dataset.from_list(docs)}
