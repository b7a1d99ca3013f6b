"""Comparisons, which AMR writes with `have-degree-91` and `have-quant-91`."""

from robustqa.language.amr.nodes import Node
from robustqa.language.amr.rules.concepts import QUANTITY_DEGREES, bearer_role, is_graded
from robustqa.language.amr.rules.syntax import Token

_DEGREE_WORDS = {"as": "equal", "too": "too", "enough": "enough"} | {word: word for word in QUANTITY_DEGREES}


def take_comparison(token: Token) -> Node | None:
    """The frame for a graded adjective or adverb. The words that it accounts for leave the tree."""
    if token.upos not in ("ADJ", "ADV") or token.lower in QUANTITY_DEGREES:
        return None
    word = next(
        (child for child in token.children if child.lower in _DEGREE_WORDS and child.relation == "advmod"), None
    )
    if word and (word.lower != "too" or word.place < token.place):
        degree = word.node if word.lower != "as" else Node("equal")
        token.children.remove(word)
    elif is_graded(token):
        degree = Node("most" if token.xpos.endswith("S") else "more")
    else:
        return None
    frame = Node("have-quant-91" if token.lemma in ("much", "many") else "have-degree-91")
    if frame.concept == "have-degree-91":
        frame.add("ARG2", token.node)
    frame.add("ARG3", degree)
    for child in list(token.children):
        is_result = degree.concept in ("too", "enough") and child.preposition in ("to", "for-to")
        if child.preposition in ("than", "as") or is_result:
            frame.add("ARG6" if is_result else "ARG4", child.meaning)
            token.children.remove(child)
    return frame


def is_comparison(node: Node | str | None) -> bool:
    return isinstance(node, Node) and node.concept in ("have-degree-91", "have-quant-91")


def compare(frame: Node, quality: Token, thing: Node | str | None) -> None:
    """Says which thing has the quality to that degree."""
    frame.add("ARG1", thing)
    if quality.event and quality.event.get(bearer_role(quality)) is None:
        quality.event.add(bearer_role(quality), thing)
