"""Reshapes a dependency tree until each word left in it gives a concept, and hangs where that concept belongs."""

from collections.abc import Callable
from itertools import pairwise

from robustqa.item import BLANK
from robustqa.language.amr.rules.lexicon import roleset_of, words
from robustqa.language.amr.rules.names import merge_names
from robustqa.language.amr.rules.numbers import merge_numbers
from robustqa.language.amr.rules.speech import lift_speech
from robustqa.language.amr.rules.syntax import Token

_FUNCTION_RELATIONS = ("case", "mark", "aux", "aux:pass", "cop", "cc", "cc:preconj", "expl", "punct", "fixed")
_PHRASES = ("at all", "at least", "at most", "at once", "at last", "of course", "more than", "less than", "up to")


def reshape(above: Token, sentence: list[Token]) -> None:
    merge_names(sentence)
    merge_numbers(sentence)
    _merge_phrases(sentence)
    for rewrite in _REWRITES:
        for token in above.bottom_up()[:-1]:
            if token.head:
                rewrite(token)


def _merge_phrases(sentence: list[Token]) -> None:
    """Set phrases, and words joined by a hyphen, become one word."""
    for first, second in pairwise(sentence):
        after = sentence[second.place + 1] if second.place + 1 < len(sentence) else None
        if (phrase := f"{first.lower} {second.lower}") in _PHRASES:
            if second.lower in ("all", "once", "last", "course", "least") or (after and after.upos == "NUM"):
                _merge([first, second], phrase.replace(" ", "-"), "ADV", "advmod")
        elif phrase in ("no one", "each other", "one another"):
            _merge([first, second], phrase.replace(" ", "-"), "PRON", None)
        elif second.text == "-" and after and after.xpos in ("RP", "IN", "NNS", "NN") and first.xpos in ("VBN", "AFX"):
            _merge([first, after], f"{first.lower}-{after.lemma}", "NOUN", None)


def _merge(parts: list[Token], lemma: str, upos: str, relation: str | None) -> None:
    if any(part.head is None or part.name or part.text == BLANK for part in parts):
        return
    head, other = sorted(parts, key=lambda part: part.depth)
    other.merge_into(head)
    head.text = head.lemma = lemma
    head.upos, head.xpos, head.roleset, head.relation = upos, "", None, relation or head.relation


def _set_aside_function_word(token: Token) -> None:
    head = token.head
    if head is None or token.text == BLANK or token.name:
        return
    denies = token.lower in ("no", "neither") and token.relation in ("det", "advmod")
    if denies or token.lower in ("not", "n't", "n\u2019t", "nt", "never"):
        token.relation = "negation"
    elif token.lower in ("the", "a", "an"):
        token.relation = "det"
    elif token.upos == "PUNCT" or not any(map(str.isalnum, token.text)):
        token.relation = "punct"
    elif token.relation == "mark" and token.xpos == "WRB":
        token.relation = "advmod"
        return
    elif _is_stranded(token):
        token.relation = token.relation if token.relation in _FUNCTION_RELATIONS else "stranded"
    elif token.relation not in _FUNCTION_RELATIONS and not _is_part_of_verb(token, head):
        return
    head.markers = sorted([*head.markers, token, *token.markers], key=lambda word: word.place)
    token.remove()


def _is_stranded(token: Token) -> bool:
    """A preposition with no object, such as ends an unfinished sentence."""
    is_preposition = token.upos in ("ADP", "PART") or token.xpos == "IN"
    return is_preposition and not token.children and token.lower not in words("direction_adverb")


def _choose_phrasal_verb(token: Token) -> None:
    """The labeller knows only the phrasal verbs that it was trained on."""
    if (particle := token.child("compound:prt")) and not _is_part_of_verb(particle, token):
        phrasal = roleset_of(f"{token.lemma}_{particle.lower}", "v")
        if phrasal or "_" in (token.roleset or ""):
            token.roleset = phrasal.name if phrasal else None


def _is_part_of_verb(token: Token, head: Token) -> bool:
    return token.lower in (head.roleset or "").split(".")[0].split("_")[1:] and not token.children


def _acts_as_auxiliary(token: Token) -> bool:
    """Of a word before "to" and a verb."""
    if token.lower in ("going", "used"):
        return not token.marker("aux:pass")
    return token.lemma in ("be", "have", "able", "unable", "ought", "likely") and not token.child("obj")


def _drop_empty_verb(token: Token) -> None:
    """Light verbs, "there is", and the verbs that act as modals give way to what they introduce."""
    complement = token.child("xcomp")
    if complement and complement.preposition == "to" and _acts_as_auxiliary(token):
        complement.markers = [word for word in complement.markers if word.relation != "mark"]
        token.markers = [word for word in token.markers if word.relation != "cop"]
        complement.promote()
        token.relation = "aux"
        complement.markers.append(token)
    elif (token.roleset or "").endswith(".LV") and (noun := token.child("obj")) and noun.roleset:
        noun.promote()
    elif token.lemma == "be" and token.marker("expl") and (subject := token.subject):
        subject.promote()
    elif token.lemma == "be" and (predicate := token.child("obl", "advmod", "xcomp", "obj", "ccomp")):
        predicate.promote()
        token.relation = "cop"
        predicate.markers.append(token)
    elif token.lemma == "be" and (subject := token.subject):
        subject.promote()
    elif token.lemma == "let" and complement and (agent := token.child("obj")) and agent.lower in ("us", "'s"):
        complement.promote()
        agent.text, agent.upos, agent.relation = "us", "PRON", "vocative"


def _put_question_word_last(token: Token) -> None:
    """ "What is the capital?" says of the capital that it is something unknown."""
    subject = token.subject
    is_bare = token.lower in ("what", "who", "which", BLANK) and not token.preposition
    if is_bare and token.marker("cop") and subject and subject.upos == "NOUN":
        subject.promote("nsubj")


def _lift_counted_noun(token: Token) -> None:
    """In "a kind of fish" and "a lot of fish", the fish is the head."""
    noun = token.child("nmod")
    is_amount = token.lemma in words("amount") | words("quantifier") | {"all", "each", "any", "most", "both"}
    if noun and noun.preposition == "of" and (is_amount or token.lemma in words("sort")):
        noun.markers = [word for word in noun.markers if word.relation != "case"]
        own = [child for child in token.children if child.place < token.place and child.relation in ("det", "amod")]
        noun.promote("nummod" if token.lemma in words("amount") else "det")
        for child in own:
            child.attach(token)
        token.roleset, token.arguments = None, []
        if noun.head:
            for word in (*noun.ancestors(), *noun.children):
                word.arguments = [(role, noun if other is token else other) for role, other in word.arguments]


def _name_the_noun(token: Token) -> None:
    """In "the song Yesterday", the noun says what kind of thing the name names."""
    head = token.head
    if head is None or head.upos != "NOUN" or head.name or not token.name or token.preposition:
        return
    if token.relation in ("appos", "flat"):
        head.name = token.name
        token.merge_into(head)


_REWRITES: tuple[Callable[[Token], None], ...] = (
    _choose_phrasal_verb,
    _set_aside_function_word,
    lift_speech,
    _drop_empty_verb,
    _put_question_word_last,
    _lift_counted_noun,
    _name_the_noun,
)
