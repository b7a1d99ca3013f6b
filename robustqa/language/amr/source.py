"""What the three sources of graphs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import penman

from robustqa.language.text import without_surrogates


class AmrSource(ABC):
    spec: str  # gives this source again, from any folder
    identity: str  # a digest of all that the graphs depend on

    @property
    def depends_on_ids(self) -> bool:
        """Whether one text could get another graph under another id, so that nothing may be cached by its text."""
        return False

    def parse(
        self, texts: Sequence[str], ids: Sequence[str | None] | None = None, *, tokenized: bool = False
    ) -> list[penman.Graph]:
        """One graph for each text, in order, with the text as its `snt` and the id as its `id`.

        An id vouches that the text is the data set's own, so pass None for a text that an attack changed.
        With `tokenized`, a text is one sentence whose words are already separated by spaces.
        """
        if isinstance(texts, str):
            raise TypeError("parse takes a list of texts; put a single text in a list")
        ids = [None] * len(texts) if ids is None else ids
        if len(ids) != len(texts):
            raise ValueError(f"parse was given {len(texts)} texts and {len(ids)} ids")
        texts = list(map(without_surrogates, texts))
        graphs = [penman.interpret(tree) for tree in self._trees(texts, ids, tokenized)]
        for graph, text, name in zip(graphs, texts, ids, strict=True):
            fields = {"id": name, "snt": text}
            graph.metadata = {key: as_comment(value) for key, value in fields.items() if value is not None}
        return graphs

    @abstractmethod
    def _trees(self, texts: Sequence[str], ids: Sequence[str | None], tokenized: bool) -> list[penman.Tree]: ...


def as_comment(text: str) -> str:
    """A text as a metadata field can hold it: on one line, and without the `::` that would start another field."""
    return " ".join(text.replace("::", ": :").replace("::", ": :").split())
