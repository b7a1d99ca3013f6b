"""Digests of a plug-in's code and files, so that an edited plug-in is another plug-in."""

import inspect
import marshal
import sys
from collections.abc import Iterable
from pathlib import Path

from robustqa.hashing import digest, file_sha256


def source_file(plugin: type) -> Path | None:
    """None for a class that was typed into a notebook or a prompt."""
    file = getattr(sys.modules.get(plugin.__module__), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def files_digest(paths: Iterable[Path], pattern: str = "*") -> str:
    """Covers contents and not places, so it is the same on every machine."""
    files = [file for path in paths for file in (sorted(path.rglob(pattern)) if path.is_dir() else [path])]
    return digest([file_sha256(file) for file in files if file.is_file()])


def code_digest(plugin: type) -> tuple[str, bool]:
    """Covers the file or the whole package of the class and of each base. Tells whether all the source was found."""
    parts, is_whole = [], True
    for base in plugin.__mro__:
        top = base.__module__.partition(".")[0]
        if top in ("robustqa", "pydantic", *sys.stdlib_module_names) and top != "__main__":
            continue
        if file := source_file(base):
            package = map(Path, getattr(sys.modules.get(top), "__path__", ()))
            parts.append(files_digest([file, *package], "*.py"))
        else:
            methods = (member.__code__ for member in vars(base).values() if inspect.isfunction(member))
            parts.append(digest([marshal.dumps(code, 2).hex() for code in methods]))
            is_whole = False
    return digest(parts), is_whole
