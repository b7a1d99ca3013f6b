"""Scorers: each gives every option of a question a number, and the highest is its answer."""

import json
from pathlib import Path

from robustqa.errors import SpecError
from robustqa.models.base import Model
from robustqa.registry import Registry

_KIND_BY_ARCHITECTURE = {
    "ForMultipleChoice": "mcq",
    "ForMaskedLM": "mlm",
    "ForCausalLM": "causal",
    "LMHeadModel": "causal",
}


def _kind_of_checkpoint(folder: Path) -> str:
    try:
        architecture = json.loads((folder / "config.json").read_bytes())["architectures"][0]
    except (OSError, ValueError, LookupError, TypeError):
        architecture = ""
    for ending, kind in _KIND_BY_ARCHITECTURE.items():
        if architecture.endswith(ending):
            return kind
    raise SpecError(f"cannot tell what kind of model {folder} is; put mlm:, causal: or mcq: before it")


MODELS: Registry[Model] = Registry(
    "model",
    {
        "mlm": "robustqa.models.kinds:MaskedLM",
        "causal": "robustqa.models.kinds:CausalLM",
        "mcq": "robustqa.models.kinds:MultipleChoice",
        "ensemble": "robustqa.models.ensemble:Ensemble",
        "random": "robustqa.models.baselines:RandomGuess",
        "longest": "robustqa.models.baselines:Longest",
        "overlap": "robustqa.models.baselines:Overlap",
    },
    class_for_path=_kind_of_checkpoint,
)
