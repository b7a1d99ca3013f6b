"""How often each core role occurs: Table 1 of Oh et al."""

from collections import Counter
from collections.abc import Iterable

import penman

CORE_ROLES = tuple(f"ARG{number}" for number in range(5))
TOTAL = "total"


def count_roles(graphs: Iterable[penman.Graph]) -> dict[str, int]:
    """The count of each core role, with `:ARGn-of` as `ARGn`, and of all relations, to nodes and to constants."""
    roles = Counter(role[1:].removesuffix("-of") for graph in graphs for _, role, _ in graph.triples)
    del roles["instance"]
    return {role: roles[role] for role in CORE_ROLES} | {TOTAL: roles.total()}
