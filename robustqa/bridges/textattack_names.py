"""TextAttack's recipes and augmenters, under the names of its own command line."""

from robustqa.errors import suggest

RECIPES = {
    "alzantot": "GeneticAlgorithmAlzantot2018",
    "bad-characters": "BadCharacters2021",
    "bae": "BAEGarg2019",
    "bert-attack": "BERTAttackLi2020",
    "checklist": "CheckList2020",
    "clare": "CLARE2020",
    "deepwordbug": "DeepWordBugGao2018",
    "faster-alzantot": "FasterGeneticAlgorithmJia2019",
    "iga": "IGAWang2019",
    "kuleshov": "Kuleshov2017",
    "leap": "LEAP2023",
    "morpheus": "MorpheusTan2020",
    "pruthi": "Pruthi2019",
    "pso": "PSOZang2020",
    "pwws": "PWWSRen2019",
    "seq2sick": "Seq2SickCheng2018BlackBox",
    "textbugger": "TextBuggerLi2018",
    "textfooler": "TextFoolerJin2019",
}
AUGMENTERS = {
    "back_trans": "BackTranslationAugmenter",
    "back_transcription": "BackTranscriptionAugmenter",
    "charswap": "CharSwapAugmenter",
    "eda": "EasyDataAugmenter",
    "embedding": "EmbeddingAugmenter",
    "wordnet": "WordNetAugmenter",
}
_NEEDS_GRADIENTS = "needs the model's gradients, and a scorer gives only scores"
REFUSED = {
    ("a2t", "A2TYoo2021"): _NEEDS_GRADIENTS,
    ("hotflip", "HotFlipEbrahimi2017"): _NEEDS_GRADIENTS,
    ("input-reduction", "InputReductionFeng2018"): "looks for edits that keep the model's answer, so it is no attack",
}
CLASSES = RECIPES | AUGMENTERS


def canonical_name(name: str) -> str:
    """The short name where there is one. Any other name with a capital is a class, which the worker looks up."""
    for names, reason in REFUSED.items():
        if name.lower() in map(str.lower, names):
            raise ValueError(f"{name} {reason}")
    for short, long in CLASSES.items():
        if name.lower() in (short, long.lower()):
            return short
    if name.isidentifier() and name[0].isupper():
        return name
    raise ValueError(f"TextAttack has no recipe or augmenter {name!r}; {suggest(name, CLASSES)}")
