"""How many parameters a checkpoint has, from the headers of its files."""

import json
import math
from pathlib import Path


def count_parameters(folder: Path) -> int | None:
    """The floating-point numbers in its safetensors files, with a tied matrix once. None if it has no such file."""
    counts = []
    try:
        for path in folder.glob("model*.safetensors"):
            with path.open("rb") as file:
                header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), path.stat().st_size)))
            shapes = (tensor["shape"] for tensor in header.values() if "F" in tensor.get("dtype", ""))
            counts += [math.prod(shape) for shape in shapes if shape[:2] != [1, 1]]  # GPT-2 stores its attention masks
    except (OSError, ValueError, LookupError):
        return None
    return sum(counts) or None
