"""Tells the words that ask from those that only join clauses: "the cat that", "when it rains", "knows what to do"."""

from robustqa.item import BLANK
from robustqa.language.amr.rules.syntax import Token

_QUESTION_WORDS = ("what", "which", "who", "whom", "whose", "where", "when", "why", "how")
_EMBEDDED = ("ccomp", "xcomp", "csubj", "advcl", "acl")


def is_question_word(token: Token) -> bool:
    return token.text == BLANK or (token.lower in _QUESTION_WORDS and not token.name)


def _clause_opened_by(word: Token) -> Token | None:
    """The largest phrase that starts with the word."""
    clause = None
    for phrase in word.ancestors():
        if phrase.head is None or min(part.place for part in phrase.bottom_up()) != word.place:
            break
        clause = phrase
        if phrase.relation in (*_EMBEDDED, "acl:relcl"):
            break
    return clause


def sort_question_words(above: Token, sentence: list[Token], is_question: bool) -> None:
    """Each such word asks, has an antecedent, is defined by its clause, or becomes a marker of that clause."""
    candidates = [word for word in above.bottom_up() if is_question_word(word) or word.xpos == "WDT"]
    embedded: list[tuple[Token, Token | None]] = []
    for word in sorted(candidates, key=lambda word: word.place):
        clause = None if word.text == BLANK else _clause_opened_by(word)
        while clause and clause.relation == "conj" and clause.head and clause.head.relation in ("acl:relcl", "advcl"):
            clause = clause.head
        is_quoted = word.place > 0 and sentence[word.place - 1].xpos == "``"
        if clause and clause.relation == "acl:relcl" and word.lower != "what":
            word.antecedent = clause.head
        elif clause and clause.relation == "advcl" and word.lower == "when":
            word.remove()
            word.relation = "mark"
            clause.markers.append(word)
        elif is_question_word(word):
            word.asks = True
            if word.text != BLANK and word.child("acl:relcl") and word.relation != "root":
                embedded.append((word, None))
            elif clause and clause.relation in _EMBEDDED and word.head is clause and not is_quoted:
                embedded.append((word, clause))
    if is_question and len(embedded) == sum(word.asks for word in candidates):
        embedded = embedded[:-1]  # a question keeps something to ask
    for word, clause in embedded:
        word.asks = bool(clause and _is_inverted(clause))
        if clause and not word.asks:
            clause.defines = word


def _is_inverted(clause: Token) -> bool:
    verb = clause.marker("aux", "aux:pass", "cop")
    return bool(verb and clause.subject and verb.place < clause.subject.place)


def asks_yes_or_no(clause: Token) -> bool:
    """For a main clause in a sentence with a question mark."""
    root = [clause, *clause.ancestors()][-2]
    if any(word.asks for word in root.bottom_up()):
        return False
    return _is_inverted(clause) or (clause is root and not clause.child("ccomp", "parataxis"))
