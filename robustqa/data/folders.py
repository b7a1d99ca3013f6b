"""Chooses the data files in a folder or an archive, by their names."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from robustqa.errors import DataError, suggest

logger = logging.getLogger(__name__)

_DATA = re.compile(r".+\.(jsonl?|ndjson|[ct]sv|txt|xls[xm]|parquet|arrow|feather)(\.gz)?", re.IGNORECASE)
_NOT_DATA = re.compile(r"(readme|licen[cs]e|notice|citation|changelog|requirements|dataset_infos?)\b.*", re.IGNORECASE)
_ANSWERS = re.compile(r"(.+?)[-_.](labels|answers)\.(lst|txt)(\.gz)?|(.+)\.lst", re.IGNORECASE)
# The words and splits of the `datasets` library.
_SPLITS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLIT_OF = {word: split for split, words in _SPLITS.items() for word in words}


def is_hidden(name: str) -> bool:
    """Also what macOS and an open workbook leave behind."""
    return any(part.startswith((".", "__", "~$")) for part in PurePosixPath(name).parts)


def files_under(folder: Path) -> list[Path]:
    paths = folder.rglob("*") if folder.is_dir() else ()
    return sorted(path for path in paths if not is_hidden(path.relative_to(folder).as_posix()) and path.is_file())


def stem(name: str) -> str:
    return str(PurePosixPath(name.removesuffix(".gz")).with_suffix(""))


def answer_files(names: Iterable[str]) -> dict[str, str]:
    """The files such as dev-labels.lst, by the stem of the file that they would answer."""
    return {match[1] or match[5]: name for name in names if (match := _ANSWERS.fullmatch(name))}


def _split_word(name: str) -> str | None:
    """A folder's name decides before the file's."""
    return next((word for word in re.split(r"[-._ 0-9/]+", name) if word in _SPLIT_OF), None)


def data_files(names: Iterable[str], split: str | None, source: str) -> dict[str, str | None]:
    """Each file to read, with its file of answers if it has one."""
    names = sorted(name for name in names if not is_hidden(name))
    answers = answer_files(names)
    files = [name for name in names if _DATA.fullmatch(name) and not _NOT_DATA.fullmatch(PurePosixPath(name).name)]
    files = [name for name in files if not _ANSWERS.fullmatch(name)]
    if not files:
        raise DataError(f"{source} holds no JSON, CSV, TSV, Excel, Parquet or Arrow file")
    words = {name: word for name in files if (word := _split_word(name))}
    if words and len(words) < len(files):
        unused = [name for name in files if name not in words]
        logger.warning("%s: not read, since they name no split as the other files do: %s", source, ", ".join(unused))
    words = words or dict.fromkeys(files, "train")
    chosen = [name for name, word in words.items() if split in (None, word, _SPLIT_OF[word])]
    if not chosen or (split is None and len({_SPLIT_OF[word] for word in words.values()}) > 1):
        fault = f"there is no split {split!r}" if split else "add split=NAME"
        raise DataError(f"{source}: {fault}; {suggest(split or '', set(words.values()))}")
    return {name: answers.get(stem(name)) for name in chosen}
