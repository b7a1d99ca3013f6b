"""Reported speech: the saying is the head, and the quotation its argument."""

from robustqa.language.amr.rules.lexicon import words
from robustqa.language.amr.rules.syntax import Token


def lift_speech(token: Token) -> None:
    """In '"Go," said the man', parsers hang the saying from the quotation, and take the man for an object."""
    if token.upos != "VERB" or token.lemma not in words("speech") or token.xpos not in ("VBD", "VBZ"):
        return
    speaker = token.child("obj")
    if speaker and speaker.place > token.place and not token.subject and token.relation in ("root", "parataxis"):
        speaker.relation = "nsubj"
        token.arguments = [("ARG0", speaker), *(entry for entry in token.arguments if entry[1] is not speaker)]
    quotation = token.head
    if quotation and quotation.head and token.relation == "parataxis" and not token.child("obj", "xcomp"):
        token.attach(quotation.head, quotation.relation)
        quotation.attach(token, "ccomp")
    # A quotation that the saying interrupts is still one argument.
    first, *others = [child for child in token.children if child.relation == "ccomp"] or [token]
    for other in others:
        other.attach(first, "parataxis")
        token.arguments = [entry for entry in token.arguments if entry[1] is not other]


def reports_last_sentence(root: Token, sentence: list[Token]) -> bool:
    """The splitter ends a sentence at the question mark of '"Why?" he asked'."""
    first = next((word for word in sentence if word.text[:1].isalpha()), None)
    is_bare = root.upos == "VERB" and root.lemma in words("speech") and not root.child("ccomp", "xcomp")
    return is_bare and first is not None and (first.text.islower() or first.text == "I")
