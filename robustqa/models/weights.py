"""Loads a checkpoint's weights: safely, where they fit, and with a head that works in float32."""

import logging
import shutil
import tempfile
import weakref
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from robustqa.models.base import Runtime
from robustqa.models.checkpoint import Checkpoint
from robustqa.models.memory import spreading

logger = logging.getLogger(__name__)


def _weight_bytes(auto_class: Any, config: Any, dtype: torch.dtype, checkpoint: Checkpoint) -> int:
    with torch.device("meta"):
        outline = auto_class.from_config(deepcopy(config), trust_remote_code=checkpoint.runs_code)
    return int(outline.num_parameters()) * dtype.itemsize


def load_weights(
    auto_class: Any, config: Any, checkpoint: Checkpoint, runtime: Runtime, *, may_spread: bool
) -> tuple[Any, list[str]]:
    """The model on its device, and the names of the weights that the checkpoint lacks."""
    dtype = getattr(torch, runtime.dtype)
    room = spreading(_weight_bytes(auto_class, config, dtype, checkpoint), runtime.device) if may_spread else None
    load = partial(
        auto_class.from_pretrained,
        checkpoint.source,
        dtype=dtype,
        weights_only=True,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        **checkpoint.options,
    )
    if room:
        folder = tempfile.mkdtemp(prefix="robustqa-")
        try:
            model, report = load(device_map="auto", max_memory=room, offload_folder=folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(model.config, shutil.rmtree, folder, ignore_errors=True)
        places = dict.fromkeys(getattr(model, "hf_device_map", {"": model.device}).values())
        names = ", ".join(f"cuda:{place}" if isinstance(place, int) else str(place) for place in places)
        logger.warning(
            "%s does not fit the free memory of %s, so it runs from %s", checkpoint.source, runtime.device, names
        )
    elif may_spread and runtime.device.startswith("cuda"):  # straight there, since the host may have less memory
        model, report = load(device_map=runtime.device)
    else:
        model, report = load()
        model.to(runtime.device)
    return model, sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})


def _project_in_float32(layer: nn.Linear, states: Tensor) -> Tensor:
    return nn.functional.linear(
        states.float(), layer.weight.float(), None if layer.bias is None else layer.bias.float()
    )


def widen_head(model: Any) -> None:
    """Half-precision logits take so few values that options would tie. The weights stay: they may be the embeddings."""
    scalar_heads = [layer for layer in model.modules() if isinstance(layer, nn.Linear) and layer.out_features == 1]
    head = (
        scalar_heads[-1] if scalar_heads and type(model).__name__.endswith("Choice") else model.get_output_embeddings()
    )
    if type(head) is nn.Linear:
        # In a model that is spread, Accelerate's `forward` fetches the weights and then calls `_old_forward`.
        setattr(
            head, "_old_forward" if hasattr(head, "_old_forward") else "forward", partial(_project_in_float32, head)
        )
