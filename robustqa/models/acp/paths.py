"""The shortest path of relations between each two nodes, which equation 2 encodes."""

from collections.abc import Sequence
from typing import NamedTuple

from robustqa.language.graphs.graph import QuestionGraph

# A relation and its reverse twin are neighbours, so `token ^ 1` turns an edge round.
PADDING, SELF, TO_GLOBAL, FROM_GLOBAL, UNKNOWN, UNKNOWN_REVERSED, TOO_LONG = range(7)
FIRST_RELATION = 8
LONGEST_PATH = 8

Path = tuple[int, ...]


class Relations:
    def __init__(self, names: Sequence[str]) -> None:
        self._tokens = {name: FIRST_RELATION + 2 * place for place, name in enumerate(names)}
        self.count = FIRST_RELATION + 2 * len(names)

    def token(self, name: str) -> int:
        return self._tokens.get(name, UNKNOWN)


class Paths(NamedTuple):
    """Place 0 is the global node, and a graph's nodes follow."""

    between: list[list[Path]]
    depths: list[int]  # edges from the top, counting from 1; LONGEST_PATH + 2 for all that are further


def shortest_paths(graph: QuestionGraph, relations: Relations) -> Paths:
    """Of equally short paths, the one through the earliest edges. None goes by way of the global node."""
    size = len(graph.nodes) + 1
    steps: list[list[tuple[int, int]]] = [[] for _ in range(size)]
    for start, relation, end in graph.edges:
        token = relations.token(relation)
        steps[start + 1].append((end + 1, token))
        steps[end + 1].append((start + 1, token ^ 1))

    between: list[list[Path]] = [[(FROM_GLOBAL if node else SELF,) for node in range(size)]]
    for source in range(1, size):
        found: dict[int, Path] = {source: ()}
        queue = [source]
        for node in queue:
            if len(path := found[node]) == LONGEST_PATH:
                break
            for other, token in steps[node]:
                if other not in found:
                    found[other] = (*path, token)
                    queue.append(other)
        found |= {0: (TO_GLOBAL,), source: (SELF,)}
        between.append([found.get(node, (TOO_LONG,)) for node in range(size)])
    depths = [LONGEST_PATH + 2 if path == (TOO_LONG,) else len(path) + 1 for path in between[1][2:]]
    return Paths(between, [0, 1, *depths])
