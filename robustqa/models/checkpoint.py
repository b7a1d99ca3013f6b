"""Pins a hub model or a folder to its exact weights, without loading them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from robustqa.errors import ModelError, RobustQAError, first_line
from robustqa.hashing import digest, file_sha256

_MODEL_FILES = ("*.json", "*.safetensors", "pytorch_model*.bin", "*.model", "*.txt", "*.codes", "*.tiktoken")


@dataclass(frozen=True)
class Checkpoint:
    source: str
    commit: str | None  # None for a folder
    identity: str


def pin_folder(folder: Path) -> Checkpoint:
    if not (folder / "config.json").is_file():
        raise ModelError(f"{folder} is not a transformers checkpoint: it has no config.json")
    files = sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern) if path.is_file()})
    return Checkpoint(str(folder), None, digest([(path.name, file_sha256(path)) for path in files]))


def pin_hub_model(name: str, revision: str | None) -> Checkpoint:
    from huggingface_hub import errors, hf_hub_download

    try:
        commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise ModelError(f"{name} is neither a folder nor a hub model that you have access to") from error
    except errors.LocalEntryNotFoundError as error:
        raise ModelError(f"{name} is not a folder, is not downloaded, and cannot be fetched from the hub") from error
    except Exception as error:
        raise ModelError(f"{name} is not a folder, and the hub answered: {first_line(error)}") from error
    return Checkpoint(name, commit, commit)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Silences transformers' load reports, which we check ourselves, and turns its errors into ours."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **{**options, "disable": True}))
    try:
        yield
    except RobustQAError:
        raise
    except Exception as error:
        raise ModelError(f"cannot load {name}: {first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
