"""LoRA adapters, through peft."""

import warnings
from collections.abc import Sequence
from typing import Any

from robustqa.errors import ModelError
from robustqa.models.checkpoint import Checkpoint


def merge_adapter(model: Any, adapter: Checkpoint, untrained: Sequence[str]) -> tuple[Any, list[str]]:
    """The model with the adapter in its weights, and those `untrained` weights that the adapter did not bring."""
    try:
        import peft
    except ImportError:
        raise ModelError(f"{adapter.source} is an adapter, which needs peft: pip install 'robustqa[peft]'") from None

    with warnings.catch_warnings():
        # peft only warns when an adapter does not fit, and the base model would be scored under the adapter's name.
        warnings.filterwarnings("error", message=".*(missing|unexpected) adapter keys")
        adapted: Any = peft.PeftModel.from_pretrained(
            model, adapter.source, revision=adapter.commit, local_files_only=adapter.is_offline
        )
    config = adapted.active_peft_config
    if config.is_prompt_learning:
        raise ModelError(f"{adapter.source} is a learnt prompt; only adapters that merge into the weights are scored")
    saved = getattr(config, "modules_to_save", None) or ()
    return adapted.merge_and_unload(), [key for key in untrained if not any(f".{name}." in f".{key}" for name in saved)]
