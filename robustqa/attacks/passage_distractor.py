"""A span of the passage as a wrong option, after the distractor extraction of AdvRACE (Si et al. 2021)."""

import re
from collections.abc import Iterator, Sequence
from random import Random
from statistics import median

from robustqa.attacks.base import NO_PASSAGE, Edit, Editor, Skip
from robustqa.attacks.evidence import beside_the_point, stems
from robustqa.attacks.form import match_form
from robustqa.attacks.planting import NO_WRONG_OPTION, Planter, can_stand_among, plant, wrong_slots
from robustqa.attacks.questions import ANY_FACT_ANSWERS, any_fact_answers, asking
from robustqa.item import BLANK, Item
from robustqa.language.text import is_stop_word, plain_words

CLAUSE_WORDS = 5  # options this long are matched with clauses, and shorter ones with phrases
_CLAUSE_BREAK = re.compile(
    r"[,;:!?()\[\]\"\u201c\u201d\u2013\u2014]| -+ |(?<!\b[MD]r)(?<!\bMrs)\.(?!\w)|\n"
    r"|(?i:\b(?:and|but|so|or|because|when|while|if|that|which|who|until|although)\b)"
)
_WORD = re.compile(r"[$\u00a3]?\w+(?:[-.'\u2019]\w+)*%?")
_PHRASE_START = re.compile(r"an?|the|his|her|their|our|my|your|some|many|in|on|at|to|for|with|from", re.IGNORECASE)


def _spans(clause: str, length: int) -> Iterator[str]:
    """Words, phrases or the whole clause, to suit options of `length` words. Each ends on a word of substance."""
    words = list(_WORD.finditer(clause))
    is_full = [not is_stop_word(word[0]) and len(word[0]) > 2 and "n't" not in word[0] for word in words]
    for last in (place for place, full in enumerate(is_full) if full):
        if length == 1:
            yield words[last][0]
        elif not any(is_full[last + 1 : last + 2]):
            for first in range(max(0, last - length - length // 2 + 1), min(last, last - length // 2 + 1)):
                is_clause = first == 0 and last == len(words) - 1
                if is_clause or (length < CLAUSE_WORDS and _PHRASE_START.fullmatch(words[first][0])):
                    yield clause[words[first].start() : words[last].end()]


def _fits_the_blank(span: str, item: Item) -> bool:
    """Whether the passage has it beside a word that stands beside the blank, as in "economic growth"."""
    before, blank, after = item.question.partition(BLANK)
    passage, words = f" {' '.join(plain_words(item.passage or ''))} ", " ".join(plain_words(span))
    pairs = [f" {word} {words} " for word in plain_words(before)[-1:] if not is_stop_word(word)]
    pairs += [f" {words} {word} " for word in plain_words(after)[:1] if not is_stop_word(word)]
    return bool(blank) and any(pair in passage for pair in pairs)


class PassageDistractor(Planter):
    """Puts a span of the passage, from away from the evidence, in place of a wrong option (after AdvRACE)."""

    keyword = "passage-distractor"
    english_only = True

    def editor(self, items: Sequence[Item], pool: Sequence[Item]) -> Editor:
        return self._edit

    def _edit(self, item: Item, rng: Random) -> Edit | Skip:
        if not item.passage:
            return NO_PASSAGE
        if any_fact_answers(item.question):
            return ANY_FACT_ANSWERS
        if not (slots := wrong_slots(item)):
            return NO_WRONG_OPTION
        slot, passage = rng.choice(slots), item.passage
        length = round(median(len(option.split()) for option in item.options))
        clauses = (
            clause for start, end in beside_the_point(item) for clause in _CLAUSE_BREAK.split(passage[start:end])
        )
        spans = [span for clause in clauses for span in _spans(clause, length)]
        for span in rng.sample(spans, len(spans)):
            text = match_form(span, item.options, starts_with_name=span.split()[0].lower() not in passage)
            could_be_right = stems(span) & stems(item.answer_text or "") or asking(item.question).could_be(span)
            if can_stand_among(text, item.options) and not could_be_right and not _fits_the_blank(span, item):
                return plant(item, slot, text)
        return Skip("no usable span")
