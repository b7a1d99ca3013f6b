"""Proper names: which words make one, and what kind of thing it names."""

from robustqa.item import BLANK
from robustqa.language.amr.nodes import Node, quoted
from robustqa.language.amr.rules.lexicon import kinds, nationalities, words
from robustqa.language.amr.rules.morphology import repaired_lemma
from robustqa.language.amr.rules.syntax import Token

_LINKS = ("of", "the", "de", "del", "da", "van", "von", "&", "-")
_INSIDE_A_NAME = ("compound", "flat", "amod", "nummod")


def _is_name_word(token: Token, sentence: list[Token]) -> bool:
    if token.text == BLANK or not token.text[:1].isalnum() or token.lower in words("month") | words("weekday"):
        return False
    if token.upos == "PROPN" or token.lower in nationalities():
        return True
    follows_a_word = token.place > 0 and sentence[token.place - 1].text[:1].isalnum()
    return follows_a_word and token.text.istitle() and token.upos in ("NOUN", "ADJ", "VERB", "X", "NUM")


def merge_names(sentence: list[Token]) -> None:
    """Folds each name into the word that heads it."""
    start = 0
    while start < len(sentence):
        end = start + 1
        if _is_name_word(sentence[start], sentence):
            while step := _continuation(sentence, start, end):
                end += step
            _merge(sentence[start:end])
        start = end


def _continuation(sentence: list[Token], start: int, end: int) -> int:
    """How many more words belong to the name."""
    name, links = sentence[start:end], 0
    while end + links < len(sentence) and sentence[end + links].lower in _LINKS:
        links += 1
    if end + links == len(sentence) or name[0].lower in words("org_role") | words("title"):
        return 0
    following = sentence[end + links]
    if following.text.isdigit():
        return int(not links and following.head in name)
    if not _is_name_word(following, sentence):
        return 0
    if links:
        return links + 1 if sentence[end].lower != "the" and _is_related(following, name) else 0
    return int(_is_related(following, name) and (following.upos == "PROPN" or following.text.istitle()))


def _is_related(word: Token, name: list[Token]) -> bool:
    if word.relation in _INSIDE_A_NAME:
        return word.head in name or name[-1].relation not in ("nsubj", "nsubj:pass", "iobj")
    return word.head in name or any(part.relation in _INSIDE_A_NAME and part.head not in name for part in name)


def _merge(parts: list[Token]) -> None:
    head = min(parts, key=lambda part: (part.depth, -part.place))
    # A capital says nothing at the start of a sentence, where a plural is seldom a name.
    is_common = (head.text.islower() if head.place else head.xpos == "NNPS") and not _listed_kind(head.lower)
    is_role = head.lower in words("org_role") | words("title") | words("kin_role")
    if len(parts) == 1 and (is_role or (is_common and head.lower not in nationalities())):
        head.upos = "NOUN"
        if head.xpos == "NNPS":
            head.xpos, head.lemma = "NNS", repaired_lemma(head.lower, head.lemma, "NNS")
        return
    head.name = tuple(" ".join(part.text for part in parts).replace(" - ", "-").split(" "))
    head.upos, head.roleset, head.arguments = "PROPN", None, []
    for part in parts:
        if part is not head:
            part.merge_into(head)


def name_node(parts: tuple[str, ...]) -> Node:
    return Node("name", [(f"op{number}", quoted(part)) for number, part in enumerate(parts, 1)])


def named_entity(token: Token) -> Node:
    parts, whole = token.name, " ".join(token.name).lower()
    if whole in nationalities():
        if token.relation != "amod" and not token.marker("det"):
            return Node("language").add("name", name_node(parts))
        parts = (nationalities()[whole],)
    return Node(_kind(token, parts)).add("name", name_node(parts))


def _listed_kind(name: str) -> str | None:
    is_nation = any(place.lower() == name for place in nationalities().values())
    return kinds("names").get(name) or ("country" if is_nation else None)


def _kind(token: Token, parts: tuple[str, ...]) -> str:
    whole, cues = " ".join(parts).lower(), kinds("name_cues")
    if kind := _listed_kind(whole):
        return kind
    if len(parts) > 1 and (kind := cues.get(parts[-1].lower()) or cues.get(parts[0].lower())):
        return kind
    if token.preposition in ("in", "from", "near") and len(parts) < 3:
        return "city"
    if token.marker("det") or (len(parts) == 1 and whole.upper() == parts[0]):
        return "organization"
    return "work-of-art" if {"of", "the"} & set(whole.split()) else "person"
