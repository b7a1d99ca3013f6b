"""From labelled sentences to a graph: reshape the tree, give each word a concept, and join them from the leaves up."""

from collections.abc import Sequence

from robustqa.language.amr.nodes import UNKNOWN, Node
from robustqa.language.amr.rules import clauses
from robustqa.language.amr.rules.concepts import give_concept
from robustqa.language.amr.rules.degrees import compare, is_comparison, take_comparison
from robustqa.language.amr.rules.lexicon import words
from robustqa.language.amr.rules.numbers import number
from robustqa.language.amr.rules.pronouns import Referents, pronoun
from robustqa.language.amr.rules.relations import adjunct_role, core_role, link
from robustqa.language.amr.rules.rewrites import reshape
from robustqa.language.amr.rules.syntax import Token, build_tree
from robustqa.language.srl.frames import Sentence


def sentence_graphs(sentences: Sequence[Sentence]) -> list[Node]:
    """The top of each sentence that says something. Pronouns may join one to another."""
    referents = Referents()
    return [top for sentence in sentences for top in _sentence_graph(sentence, referents)]


def _sentence_graph(sentence: Sentence, referents: Referents) -> list[Node]:
    above, tokens = build_tree(sentence)
    reshape(above, tokens)
    ordered = above.bottom_up()[:-1]
    for token in sorted(ordered, key=lambda token: token.place):
        if person := pronoun(token):
            token.node = referents.node(person, token)
        else:
            give_concept(token)
            referents.mention(token)
    is_question = any("?" in token.text for token in tokens)
    for token in ordered:
        token.meaning = _count(token) or _phrase(token, referents, is_question)
    for token in ordered:
        _add_distant_arguments(token)
    return [root.meaning if isinstance(root.meaning, Node) else root.node for root in above.children]


def _count(token: Token) -> Node | str | None:
    """The meaning of "three", "about three" and "how many"."""
    if token.lemma in ("many", "much") and [child.lower for child in token.children] == ["how"]:
        return Node(UNKNOWN)
    value = number(token)
    if value is None or token.node.concept == "date-entity" or (token.lower == "one" and token.relation != "nummod"):
        return None
    if not token.children and token.relation != "root":
        return value
    if len(token.children) == 1 and token.children[0].lower in words("approximation"):
        return Node(token.children[0].lower).add("op1", value)
    token.node = Node("thing").add("quant", value)
    return None


def _phrase(token: Token, referents: Referents, is_question: bool) -> Node:
    top = take_comparison(token) or token.node
    subject = token.subject if token.marker("cop") and token.upos != "VERB" else None
    for child in token.children:
        is_joined_later = child is subject or child.relation in ("conj", "parataxis", "list")
        if is_joined_later or clauses.is_clause_adverb(child) or _joins_clauses(child):
            continue
        if isinstance(child.meaning, Node) and is_comparison(child.meaning) and child.meaning.get("ARG1") is None:
            compare(child.meaning, child, token.node)
        else:
            link(token, child)
    if subject:
        top = clauses.predicate(token, subject, top)
    top = clauses.qualify(token, top)
    clauses.set_mood(token, top, referents, is_question)
    return clauses.open_clause(token, clauses.coordinate(token, top))


def _joins_clauses(word: Token) -> bool:
    """A relative pronoun, or the "when" of "when it rains": neither asks anything, and neither is a concept."""
    clause = word.head
    if clause is None or word.children or word.xpos not in ("WDT", "WP", "WRB"):
        return False
    while clause.relation in ("conj", "xcomp") and clause.head:
        clause = clause.head
    if clause.relation == "acl:relcl" and clause.head:
        word.replaced_by = clause.head
        role = adjunct_role(word.head.role_of(clause.head)) if word.head else None
        if role in ("location", "time", "manner") and word.head:
            word.head.node.add(role, clause.head.node)
        return True
    if clause.relation == "advcl" and word.lower in ("when", "whenever", "where"):
        word.relation = "when"
        clause.markers.append(word)
        return True
    return word.lower == "that"


def _add_distant_arguments(token: Token) -> None:
    """Re-entrancy: the arguments that are not the predicate's own dependents, like the subject of "try to swim"."""
    if token.event is None:
        return
    for label, word in token.arguments:
        role, argument = core_role(label), word.current()
        if role is None or argument.meaning is None or argument is token or token.event.get(role) is not None:
            continue
        target = argument.node if argument in token.ancestors() else argument.meaning
        if all(other is not target for _, other in token.event.edges):
            token.event.add(role, target)
