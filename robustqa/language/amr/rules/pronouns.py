"""Personal pronouns share a node with each other, and with the noun that they stand for where one fits."""

from robustqa.language.amr.nodes import Node
from robustqa.language.amr.rules.lexicon import words
from robustqa.language.amr.rules.syntax import SUBJECTS, Token

_FORMS = (
    "i me my mine myself",
    "you your yours yourself yourselves",
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "we us our ours ourselves",
    "they them their theirs themselves",
)
_PRONOUNS = {form: forms.split()[0] for forms in _FORMS for form in forms.split()}


def pronoun(token: Token) -> str | None:
    return _PRONOUNS.get(token.lower) if token.upos in ("PRON", "DET") and not token.name else None


class Referents:
    """What has been mentioned so far in a text."""

    def __init__(self) -> None:
        self._by_pronoun: dict[str, Node] = {}
        self._by_name: dict[str, Node] = {}
        self._nouns: list[Token] = []

    def mention(self, token: Token) -> None:
        """Notes a word that has its concept. A name that was mentioned before gets the same node."""
        if token.name and token.upos == "PROPN" and token.relation != "amod":
            token.node = self._by_name.setdefault(" ".join(token.name).lower(), token.node)
        if (token.upos in ("NOUN", "PROPN") or token.lemma == "someone") and token.relation in (*SUBJECTS, "obj"):
            self._nouns.append(token)

    def node(self, person: str, token: Token | None = None) -> Node:
        if person not in self._by_pronoun:
            fitting = [noun for noun in self._nouns if token and _may_stand_for(person, token, noun)]
            self._by_pronoun[person] = fitting[0].node if fitting else Node(person)
        return self._by_pronoun[person]


def _may_stand_for(person: str, token: Token, noun: Token) -> bool:
    if noun.head is token.head and not token.lower.endswith(("self", "selves")):
        return False  # "the man saw him" is about two men
    is_plural = noun.xpos in ("NNS", "NNPS")
    is_human = noun.node.concept == "person" or noun.lemma in words("human") | words("male") | words("female")
    if person == "they":
        return is_plural or noun.lemma in ("person", "someone")
    if person == "it":
        return not is_plural and not is_human
    other_sex = words("female" if person == "he" else "male")
    return (
        person in ("he", "she")
        and not is_plural
        and noun.lemma not in other_sex
        and (is_human or noun.relation != "obj")
    )
