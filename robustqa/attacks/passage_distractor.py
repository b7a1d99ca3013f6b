"""A span of the passage as a wrong option, after the distractor extraction of AdvRACE (Si et al. 2021)."""

import re
from collections.abc import Iterator, Sequence
from random import Random
from statistics import median

from robustqa.attacks.base import Edit, Editor, Skip
from robustqa.attacks.evidence import closest_sentences, sentences_of, stems
from robustqa.attacks.form import match_form
from robustqa.attacks.planting import NO_WRONG_OPTION, Planter, can_stand_among, plant, wrong_slots
from robustqa.attacks.questions import ANY_FACT_ANSWERS, any_fact_answers
from robustqa.item import Item
from robustqa.language.text import is_stop_word

EVIDENCE_SENTENCES = 2
_BREAK = re.compile(r"[,;:!?()\[\]\"\u201c\u201d\u2013\u2014]| -+ |\.(?!\w)|\n")
_WORD = re.compile(r"[$\u00a3]?\w+(?:[-.'\u2019]\w+)*%?")


def _spans(sentence: str, length: int) -> Iterator[str]:
    """Runs of about `length` words within one clause, which end on a word of substance."""
    for clause in _BREAK.split(sentence):
        words = list(_WORD.finditer(clause))
        for first in range(len(words) - length + 1):
            last = first + length - 1
            is_whole = last + 1 == len(words) or is_stop_word(words[last + 1][0])
            starts_well = first == 0 or is_stop_word(words[first - 1][0]) != is_stop_word(words[first][0])
            if (
                not is_stop_word(words[last][0])
                and len(words[last][0]) > 2
                and (length == 1 or (is_whole and starts_well))
            ):
                yield clause[words[first].start() : words[last].end()]


class PassageDistractor(Planter):
    """Puts a span of the passage, from away from the evidence, in place of a wrong option (after AdvRACE)."""

    keyword = "passage-distractor"
    english_only = True

    def editor(self, items: Sequence[Item], pool: Sequence[Item]) -> Editor:
        return self._edit

    def _edit(self, item: Item, rng: Random) -> Edit | Skip:
        if not item.passage:
            return Skip("no passage")
        if any_fact_answers(item.question):
            return ANY_FACT_ANSWERS
        if not (slots := wrong_slots(item)):
            return NO_WRONG_OPTION
        slot, right = rng.choice(slots), item.answer_text or ""
        sentences = sentences_of(item.passage)
        evidence = {
            at for text in (item.question, right) for at in closest_sentences(sentences, text)[:EVIDENCE_SENTENCES]
        }
        length = round(median(len(option.split()) for option in item.options))
        spans = [
            span for at, sentence in enumerate(sentences) if at not in evidence for span in _spans(sentence, length)
        ]
        for span in rng.sample(spans, len(spans)):
            text = match_form(span, item.options, starts_with_name=span.split()[0].lower() not in item.passage)
            if can_stand_among(text, item.options) and not stems(text) & stems(right):
                return plant(item, slot, text)
        return Skip("no usable span")
