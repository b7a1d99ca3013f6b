"""Chooses the device and the precision."""

from robustqa.errors import SpecError, suggest
from robustqa.models.base import Runtime

DTYPES = ("auto", "float32", "bfloat16", "float16")


def resolve_runtime(runtime: Runtime) -> Runtime:
    """Replaces "auto". The dtype is float32, not the checkpoint's: bfloat16 makes false ties, and is slow on CPUs."""
    if runtime.dtype not in DTYPES:
        raise SpecError(f"unknown dtype {runtime.dtype!r}; {suggest(runtime.dtype, DTYPES)}")
    return Runtime(_resolve_device(runtime.device), "float32" if runtime.dtype == "auto" else runtime.dtype)


def _resolve_device(device: str) -> str:
    if device == "cpu":
        return device
    import torch

    found = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    found = ["cuda", *found] if found else []
    found += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if device not in ("auto", *found):
        raise SpecError(f"there is no device {device!r} here; choose from auto, {', '.join(found)}")
    return found[0] if device == "auto" else device
