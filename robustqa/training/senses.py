"""Learns the AMR rules' lexicon from the labeller's training corpus.

python -m robustqa.training.senses CORPUS robustqa/language/amr/rules/senses.json
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from robustqa.training.propbank import GoldSentence, read_split

_KINDS = {"VERB": "v", "AUX": "v", "NOUN": "n", "ADJ": "j"}
FEW = 5  # a verb met less often may have an agent that none of its sentences names


def learn_senses(sentences: Iterable[GoldSentence]) -> dict[str, Any]:
    """Each word's commonest roleset, each roleset's numbered roles, and the rolesets that a verb can have."""
    senses: dict[str, Counter[str]] = defaultdict(Counter)
    roles: dict[str, set[str]] = defaultdict(set)
    verbs: Counter[str] = Counter()
    for sentence in sentences:
        for frame in sentence.frames:
            name, kind = frame.roleset, _KINDS.get(sentence.upos[frame.predicate])
            if kind and re.fullmatch(r"[a-z_]+\.\d\d", name):
                word = name[:-3] if kind == "v" and "_" in name else sentence.lemmas[frame.predicate]
                senses[f"{word}/{kind}"][name] += 1
                roles[name].update(label[3] for *_, label in frame.spans if re.fullmatch(r"ARG\d", label))
                verbs[name] += kind == "v"
    for name in (name for name, count in verbs.items() if 0 < count < FEW):
        roles[name].update("01")
    return {
        "senses": {word: counts.most_common(1)[0][0] for word, counts in senses.items()},
        "roles": {name: "".join(sorted(found)) for name, found in roles.items()},
        "verbs": sorted(+verbs),
    }


@click.command()
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
def main(corpus: Path, output: Path) -> None:
    lexicon = learn_senses(read_split(corpus, "train"))
    output.write_text(json.dumps(lexicon, sort_keys=True, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
