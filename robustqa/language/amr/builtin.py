"""The built-in source: rules over the role labeller's output."""

from collections.abc import Sequence

import penman

from robustqa.hashing import digest
from robustqa.language.amr.nodes import joined, to_tree
from robustqa.language.amr.rules import sentence_graphs
from robustqa.language.amr.source import AmrSource
from robustqa.language.srl import label_roles, labeller_version
from robustqa.language.srl.frames import Sentence

CODE_VERSION = 5  # raise it when the same labels would give other graphs


class BuiltinParser(AmrSource):
    spec = "builtin"

    def __init__(self) -> None:
        self.identity = digest(self.spec, CODE_VERSION, labeller_version())

    def _trees(self, texts: Sequence[str], ids: Sequence[str | None], tokenized: bool) -> list[penman.Tree]:
        return list(map(text_tree, label_roles(texts, tokenized=tokenized)))


def text_tree(sentences: Sequence[Sentence]) -> penman.Tree:
    return to_tree(joined(sentence_graphs(sentences)))
