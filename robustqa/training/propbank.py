"""Reads PropBank's role spans together with the Universal Dependencies trees of the same sentences."""

import gzip
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from robustqa.errors import DataError

Span = tuple[int, int, str]  # first word, last word, label


@dataclass(frozen=True)
class GoldFrame:
    predicate: int
    roleset: str
    spans: list[Span]


@dataclass(frozen=True)
class GoldSentence:
    words: list[str]
    lemmas: list[str]
    upos: list[str]
    xpos: list[str]
    heads: list[int]  # the root is its own head
    relations: list[str]
    constituents: list[Span]
    frames: list[GoldFrame]

    @property
    def is_question(self) -> bool:
        return "?" in self.words[-1]


def _blocks(path: Path) -> Iterator[list[list[str]]]:
    if not path.is_file():
        raise DataError(f"{path} does not exist")
    separator = "\t" if ".conllu" in path.name else " "
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for block in file.read().strip().split("\n\n"):
            yield [line.split(separator) for line in block.split("\n") if not line.startswith("#")]


def _brackets(column: Iterable[str]) -> list[Span]:
    spans, opened = [], []
    for place, cell in enumerate(column):
        opened += [(place, label) for label in re.findall(r"\(([^(*]+)", cell)]
        for _ in range(cell.count(")")):
            first, label = opened.pop()
            spans.append((first, place, label))
    return spans


def read_split(folder: Path, split: str) -> list[GoldSentence]:
    sentences = []
    files = _blocks(folder / f"{split}.gold_conll.gz"), _blocks(folder / f"{split}.conllu.gz")
    for number, (roles, tree) in enumerate(zip(*files, strict=True), 1):
        tree = [row for row in tree if row[0].isdigit()]
        if len(tree) != len(roles):
            raise DataError(f"{folder}: sentence {number} of {split} has other words in its tree than in its roles")
        predicates = [place for place, row in enumerate(roles) if row[7] != "-"]
        sentences.append(
            GoldSentence(
                words=[row[1] for row in tree],
                lemmas=[row[2].lower() for row in tree],
                upos=[row[3] for row in tree],
                xpos=[row[4] for row in tree],
                heads=[int(row[6]) - 1 if row[6] != "0" else place for place, row in enumerate(tree)],
                relations=[row[7] for row in tree],
                constituents=_brackets(row[5] for row in roles),
                frames=[
                    GoldFrame(place, roles[place][7], _brackets(row[column] for row in roles))
                    for column, place in enumerate(predicates, 8)
                ],
            )
        )
    return sentences
