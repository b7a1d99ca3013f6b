"""Scores a labeller against gold sentences."""

from collections import Counter
from collections.abc import Sequence

from robustqa.batching import batches_by_length
from robustqa.language.srl.frames import Sentence
from robustqa.language.srl.model import RoleModel
from robustqa.language.text import as_tokens
from robustqa.training.propbank import GoldSentence


def compare(pairs: Sequence[tuple[GoldSentence, Sentence]]) -> dict[str, float]:
    """Percentages. A span is right if its predicate, both ends and its role are; `V` and `C-V` are not counted."""
    counts: Counter[str] = Counter()
    for gold, found in pairs:
        gold_spans = {
            (frame.predicate, *span) for frame in gold.frames for span in frame.spans if span[2] not in ("V", "C-V")
        }
        spans = {
            (frame.predicate, span.first, span.last, span.role) for frame in found.frames for span in frame.arguments
        }
        gold_senses = {frame.predicate: frame.roleset for frame in gold.frames}
        counts.update(gold_spans=len(gold_spans), spans=len(spans), right_spans=len(gold_spans & spans))
        counts.update(gold_predicates=len(gold.frames), predicates=len(found.frames), words=len(gold.words))
        for frame in found.frames:
            counts["right_predicates"] += frame.predicate in gold_senses
            counts["rolesets"] += gold_senses.get(frame.predicate) == frame.roleset
        for place, word in enumerate(found.words):
            counts["lemmas"] += word.lemma == gold.lemmas[place]
            counts["upos"] += word.upos == gold.upos[place]
            counts["arcs"] += (word.head, word.relation) == (gold.heads[place], gold.relations[place])

    def percent(part: float, *wholes: str) -> float:
        return round(100 * part / max(sum(counts[whole] for whole in wholes), 1), 2)

    return {
        "sentences": len(pairs),
        "span_f1": percent(2 * counts["right_spans"], "spans", "gold_spans"),
        "span_precision": percent(counts["right_spans"], "spans"),
        "span_recall": percent(counts["right_spans"], "gold_spans"),
        "predicate_f1": percent(2 * counts["right_predicates"], "predicates", "gold_predicates"),
        "roleset_accuracy": percent(counts["rolesets"], "right_predicates"),
        "lemma_accuracy": percent(counts["lemmas"], "words"),
        "upos_accuracy": percent(counts["upos"], "words"),
        "las": percent(counts["arcs"], "words"),
    }


def label_gold(
    model: RoleModel, sentences: Sequence[GoldSentence], *, lower_case: bool = False
) -> list[tuple[GoldSentence, Sentence]]:
    pairs: list[tuple[GoldSentence, Sentence]] = []
    for batch in batches_by_length(sentences, lambda sentence: len(sentence.words), 600):
        texts = [" ".join(gold.words) for gold in batch]
        tokens = [as_tokens(text.lower() if lower_case else text) for text in texts]
        pairs += zip(batch, model.label(tokens), strict=True)
    return pairs
