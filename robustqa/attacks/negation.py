"""Recognises NOT and EXCEPT questions, which almost any planted option would answer."""

import re

from robustqa.item import BLANK

WORDS_BEFORE_A_GAP = 6


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})\b", re.IGNORECASE)


_SHOUTED = re.compile(r"\b(?:NOT|EXCEPT|LEAST|FALSE|INCORRECT|NEVER|CANNOT)\b")
_ODD_ONE_OUT = _words(
    r"except(?: for)?(?: (?:what|which)(?: \w+)?| one)?(?=[\W_]*$)|following\b[^.?]*\bexcept"
    r"|(?:which|statements?)\b[^.?]*\b(?:is|are) "
    r"(?:false|wrong|incorrect|untrue|inaccurate|invalid|not (?:true|correct|mentioned))"
    r"|with the exception of(?: an?| the)?(?=[\W_]*$)|odd one out"
    r"|which\b[^.?,]*\b(?:(?:has|have|contains?) no|lacks?)(?= [^.]*$)"
    r"|(?:all|every\w*)\b[^.?]*\b(?:but|outside of|other than|(?:apart|aside) from|besides|save for|excluding)"
    r"(?: an?| the| what| which)?(?=[\W_]*$)"
    r"|(?:false|wrong|incorrect) (?:statement|option|answer)(?=[^?]*$)"
)
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|Mt|vs)\.)(?<!Mrs\.) (?![a-z]\w*\?)")
_NEGATION = _words(r"not(?! only)|never|cannot|unlikely|(?<!\bat )least|\w+n['\u2019]t")
_COMMAND = _words("select|choose|pick|identify|name|mark")
_WH_WORD = _words(r"(?:(?:of|in|on|at|to|for|and|but|so) )?(?:what|which|who|where|why|how)")
_AUXILIARY = _words(r"is|are|was|were|do|does|did|has|have|can|could|will|would|should|may|might|\w+['\u2019]s")
_CONDITION = _words("if|when|unless")
_RELATIVE = _words("that|who|which")
_CLAUSE_START = re.compile(
    r"[,;:] ?| (?=(?:if|when|because|that|who|but|and|so|while|since|after|before|although|unless)\b)", re.IGNORECASE
)


def _asking_clause(sentence: str) -> str:
    """The clause that an option answers or completes. "If you do not have one" negates nothing there."""
    if _COMMAND.match(sentence):
        return sentence
    clauses = [clause for clause in _CLAUSE_START.split(sentence) if re.search(r"\w", clause)] or [""]
    for place, clause in enumerate(clauses):
        if _WH_WORD.match(clause) and not (place and _RELATIVE.match(clause) and _WH_WORD.search(clauses[-1], 1)):
            if re.match("why|how", clause, re.IGNORECASE):
                return ""
            # In "Which animal that swims is not a fish?" the main verb comes after the relative clause.
            following = "".join(clauses[place + 1 : place + 2])
            return clause if _AUXILIARY.search(clause) or not _RELATIVE.match(following) else f"{clause} {following}"
    # The gap comes last. A negation far from it, or in a condition, is part of the story.
    return "" if _CONDITION.match(clauses[-1]) else " ".join(clauses[-1].split()[-WORDS_BEFORE_A_GAP:])


def is_negative(question: str) -> bool:
    text = " ".join(question.replace(BLANK, "").split())
    if (_SHOUTED.search(text) and not text.isupper()) or _ODD_ONE_OUT.search(text):
        return True
    sentences = _SENTENCE_END.split(text)
    # An instruction may follow the question: "Which is not a fish? Select the best answer."
    asking = [sentences[-1], *[sentence for sentence in sentences if sentence.endswith("?")][-1:]]
    return BLANK not in question and any(_NEGATION.search(_asking_clause(sentence)) for sentence in asking)
