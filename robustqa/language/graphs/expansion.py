"""Adds ConceptNet's neighbours to some of a graph's nodes, the seeds."""

from collections.abc import Callable, Sequence

from robustqa.language.conceptnet.store import Store
from robustqa.language.graphs.graph import ARGUMENT_ROLES, Edge, Node, QuestionGraph
from robustqa.language.graphs.settings import Kind

Relevance = Callable[[Sequence[str]], Sequence[float]]  # of each concept to the question

CANDIDATES = 200  # of a seed's neighbours, the heaviest, are compared with the question


def seeds_of(graph: QuestionGraph, kind: Kind) -> list[int]:
    everything, arguments = set(range(len(graph.nodes))), graph.ends_of(ARGUMENT_ROLES)
    chosen = {
        "acp-arg": arguments,
        "acp-arg-mini": graph.ends_of([":ARG0", ":ARG1"]),
        "acp-nonarg": everything - arguments,
        "amr-cn-full": everything,
        "cn-full": everything,
        "amr": set(),
    }[kind]
    return [place for place in sorted(chosen) if graph.nodes[place].concept]


def _best_first(scores: dict[str, float]) -> list[str]:
    return sorted(scores, key=lambda concept: (-scores[concept], concept))


def expand(
    graph: QuestionGraph, kind: Kind, store: Store, neighbours: int, nodes: int, relevance: Relevance | None = None
) -> QuestionGraph:
    """Both caps keep the heaviest concepts, or with `relevance` the most relevant, and break ties by name."""
    seeds = {place: str(graph.nodes[place].concept) for place in seeds_of(graph, kind)}
    limit = max(neighbours + 1, CANDIDATES if relevance else 0)
    offers = {seed: dict(store.neighbours(seed, limit)) for seed in seeds.values()}
    if relevance:
        concepts = sorted({concept for offered in offers.values() for concept in offered})
        relevant = dict(zip(concepts, relevance(concepts), strict=True))
        offers = {seed: {concept: relevant[concept] for concept in offered} for seed, offered in offers.items()}
    taken = {seed: _best_first(offered)[:neighbours] for seed, offered in offers.items()}

    # A neighbour that the question already has is that node, and no new one.
    places = {node.concept: place for place, node in reversed(list(enumerate(graph.nodes)))}
    scores: dict[str, float] = {}
    for seed, chosen in taken.items():
        for concept in chosen:
            if concept not in places:
                scores[concept] = max(offers[seed][concept], scores.get(concept, offers[seed][concept]))
    added = _best_first(scores)[: nodes - len(graph.nodes)]
    places |= {concept: place for place, concept in enumerate(added, len(graph.nodes))}

    edges = list(graph.edges)
    for place, seed in seeds.items():
        for start, relation, end, _ in store.between([seed], (one for one in taken[seed] if one in places)):
            edges.append(Edge(place, relation, places[end]) if start == seed else Edge(places[start], relation, place))
    return QuestionGraph(
        (*graph.nodes, *(Node(concept, concept, "conceptnet") for concept in added)),
        tuple(dict.fromkeys(edges)),
        neighbours_capped=any(len(offered) > neighbours for offered in offers.values()),
        nodes_capped=graph.nodes_capped or len(added) < len(scores),
    )
