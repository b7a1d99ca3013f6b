"""The graph that the reasoner reads, and how one is made from an AMR or from a question's words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import penman

from robustqa.language.conceptnet.store import concept_name

ARGUMENT_ROLES = frozenset(f":ARG{number}" for number in range(5))
# AMR's own vocabulary. ConceptNet's "name" or "and" would be another thing.
_NOT_A_WORD = re.compile(r"amr-.+|multi-sentence|name|and|or|.+-(9\d|entity|quantity)")


class Node(NamedTuple):
    label: str
    concept: str | None  # its spelling in ConceptNet; None if it stands for no word
    source: Literal["question", "conceptnet"] = "question"


class Edge(NamedTuple):
    start: int
    relation: str  # an AMR role, with its colon, or a relation of ConceptNet
    end: int


@dataclass(frozen=True)
class QuestionGraph:
    """Connected, with its top first."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    neighbours_capped: bool = False
    nodes_capped: bool = False

    @classmethod
    def from_lists(cls, fields: Any) -> Self:
        """The inverse of `dataclasses.astuple`."""
        nodes, edges, *capped = fields
        return cls(tuple(map(Node._make, nodes)), tuple(map(Edge._make, edges)), *capped)

    def ends_of(self, relations: Iterable[str]) -> set[int]:
        wanted = set(relations)
        return {end for edge in self.edges if edge.relation in wanted for end in (edge.start, edge.end)}


def _nearest(nodes: Sequence[Node], edges: Sequence[Edge], top: int, limit: int) -> QuestionGraph:
    """The nodes in breadth-first order, so that the first `limit` are still connected."""
    adjacent = defaultdict(list)
    for start, _, end in edges:
        adjacent[start].append(end)
        adjacent[end].append(start)
    order = [top]
    for node in order:
        order += [other for other in dict.fromkeys(adjacent[node]) if other not in order]
    places = {node: place for place, node in enumerate(order[:limit])}
    kept = (Edge(places[start], role, places[end]) for start, role, end in edges if start in places and end in places)
    return QuestionGraph(tuple(nodes[node] for node in places), tuple(dict.fromkeys(kept)), False, len(order) > limit)


def from_amr(amr: penman.Graph, limit: int) -> QuestionGraph:
    """A node for each variable and each constant, with `:ARGn-of` turned into `:ARGn`."""
    nodes: list[Node] = []
    places = {}
    for variable, _, label in amr.instances():
        places[variable], name = len(nodes), str(label or "amr-empty")
        nodes.append(Node(name, None if _NOT_A_WORD.fullmatch(name) else concept_name(re.sub(r"-\d\d+$", "", name))))
    edges = [Edge(places[start], role, places[str(end)]) for start, role, end in amr.edges()]
    for variable, role, value in amr.attributes():
        if role != ":wiki":
            label = str(value).strip('"')
            edges.append(Edge(places[variable], role, len(nodes)))
            nodes.append(Node(label, None if role == ":mode" else concept_name(label) or None))
    return _nearest(nodes, edges, places[str(amr.top)], limit)


def from_words(words: Iterable[tuple[str, str]], limit: int) -> QuestionGraph:
    """Each distinct word, given with its concept, hangs from a root."""
    nodes = [Node("root", None), *(Node(word, concept) for word, concept in dict(words).items())]
    return _nearest(nodes, [Edge(0, ":token", place) for place in range(1, len(nodes))], 0, limit)
