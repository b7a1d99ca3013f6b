"""A graph under construction, and its way into penman's types."""

import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import penman
from penman.types import Branch
from penman.types import Node as TreeNode

from robustqa.display import printable

UNKNOWN = "amr-unknown"
EMPTY = "amr-empty"


@dataclass(eq=False)
class Node:
    """Roles have no colon. A target that is a string is a constant, written as PENMAN writes it."""

    concept: str
    edges: list[tuple[str, "Node | str"]] = field(default_factory=list)
    sources: list["Node"] = field(default_factory=list, repr=False)  # the nodes that `add` made point here

    def add(self, role: str, target: "Node | str | None") -> "Node":
        if target is not None and target is not self and (role, target) not in self.edges:
            self.edges.append((role, target))
            if isinstance(target, Node):
                target.sources.append(self)
        return self

    def get(self, role: str) -> "Node | str | None":
        return next((target for name, target in self.edges if name == role), None)

    def pop(self, role: str) -> "Node | str | None":
        target = self.get(role)
        if target is not None:
            self.edges.remove((role, target))
            if isinstance(target, Node):
                target.sources.remove(self)
        return target

    def only_in(self, source: "Node") -> bool:
        return self.sources == [source]


def quoted(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def inverse(role: str) -> str:
    return role.removesuffix("-of") if role.endswith("-of") else f"{role}-of"


def joined(sentences: Sequence[Node]) -> Node:
    if len(sentences) == 1:
        return sentences[0]
    top = Node("multi-sentence" if sentences else EMPTY)
    for number, sentence in enumerate(sentences, 1):
        top.add(f"snt{number}", sentence)
    return top


def _invert_to_reach(top: Node) -> None:
    """Turns edges round, `:ARG0` into `:ARG0-of`, until all that is connected to the top can be reached from it."""
    reached: dict[Node, None] = {}
    waiting: deque[Node] = deque()

    def reach(start: Node) -> None:
        stack = [start]
        while stack:
            if (node := stack.pop()) not in reached:
                reached[node] = None
                waiting.append(node)
                stack += [target for _, target in reversed(node.edges) if isinstance(target, Node)]

    reach(top)
    while waiting:
        node = waiting.popleft()
        for source in list(node.sources):
            if source not in reached:
                role = next(role for role, target in source.edges if target is node)
                source.edges.remove((role, node))
                node.edges.append((inverse(role), source))
                reach(source)


def from_tree(tree: penman.Tree) -> Node:
    nodes = {variable: Node(EMPTY) for variable, _ in tree.nodes()}
    for variable, branches in tree.nodes():
        for role, target in branches:
            if role == "/":
                nodes[variable].concept = target or EMPTY
            else:
                key = target[0] if isinstance(target, tuple) else target
                nodes[variable].add(role[1:], nodes.get(key, key))
    return nodes[tree.node[0]]


def to_tree(top: Node) -> penman.Tree:
    """Each node is written out where it is nearest the top, which keeps the nesting shallow."""
    letters: Counter[str] = Counter()
    written: dict[Node, TreeNode] = {}
    queue: list[Node] = []

    def introduce(node: Node) -> TreeNode:
        concept = _symbol(node.concept)
        letter = concept[0] if "a" <= concept[0] <= "z" else "x"
        letters[letter] += 1
        written[node] = (f"{letter}{letters[letter]}".removesuffix("1" * (letters[letter] == 1)), [("/", concept)])
        queue.append(node)
        return written[node]

    _invert_to_reach(top)
    introduce(top)
    stated: set[tuple[Node | str, str, Node | str]] = set()
    for node in queue:
        for role, target in node.edges:
            if target is node or (node, role, target) in stated:
                continue
            stated |= {(node, role, target), (target, inverse(role), node)}
            branch: Branch
            if isinstance(target, str):
                branch = (f":{role.removesuffix('-of')}", target)  # a constant cannot be the source of an edge
            else:
                branch = (f":{role}", written[target][0] if target in written else introduce(target))
            if branch not in written[node][1]:
                written[node][1].append(branch)
    return penman.Tree(written[top])


def _symbol(concept: str) -> str:
    """A concept without the characters that PENMAN reserves."""
    return re.sub(r'[\s"()/:~#\\]+', "-", printable(concept)).strip("-") or "thing"
