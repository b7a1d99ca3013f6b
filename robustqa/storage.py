"""Where files live, and how they are read and written safely."""

import codecs
import errno
import gzip
import io
import json
import logging
import os
import re
import tomllib
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError

from robustqa.errors import DataError, SpecError, explain

logger = logging.getLogger(__name__)

Settings = TypeVar("Settings", bound=BaseModel)

MAX_UNPACKED_BYTES = 1 << 30
_BEST_DEFLATE_RATIO = 1032
# In Windows-1252, an accented letter before a closing quote, a dash or a hard space can be valid UTF-8 by chance.
# The bytes C2, C3 and E2 are left out, since they begin the commonest characters of real UTF-8.
_UTF8_BY_CHANCE = re.compile(rb"[\xc4-\xe1\xe3-\xf4][\x85\x91-\x94\x96\x97\x99\x9b\xa0\xab\xae\xb2\xb3\xb7\xbb]+")


def cache_folder() -> Path:
    return Path(os.environ.get("ROBUSTQA_CACHE") or user_cache_path("robustqa")).expanduser()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system names no file when it has no room for a write."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT) and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only if the block ends well."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        with _naming(path):
            yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with _naming(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [path for path in inputs if path.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in existing):
            raise DataError(f"{output} is an input of this job, and would be overwritten; choose another output")


def _too_large(source: str) -> str:
    return f"{source} holds more than the limit of {MAX_UNPACKED_BYTES >> 20:,} MiB, unpacked"


def check_size(size: int, source: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DataError(_too_large(source))


def gunzipped(content: bytes, source: str) -> bytes:
    """The content itself if it is not gzipped."""
    if not content.startswith(b"\x1f\x8b"):
        return content
    # The last bytes declare a size, which is noise in a file that was cut short.
    if MAX_UNPACKED_BYTES < int.from_bytes(content[-4:], "little") <= len(content) * _BEST_DEFLATE_RATIO:
        raise DataError(f"{_too_large(source)}, or is cut short")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:  # measured first, so that too much is never held
            while file.read(1 << 20):
                check_size(file.tell(), source)
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{source}: damaged gzip file ({error})") from None


def open_zip(content: bytes, source: str) -> zipfile.ZipFile:
    """An archive whose members are whole, and within the limit."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        check_size(sum(member.file_size for member in archive.infolist()), source)
        for member in archive.infolist():
            # The other methods are unpacked with no bound, whatever size is declared.
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError(f"{source} has a password or an unusual compression; unpack it")
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} cannot be unpacked")
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, NotImplementedError, zlib.error) as error:
        raise DataError(f"{source}: damaged zip archive or workbook ({error})") from None
    return archive


def decode(content: bytes, source: str) -> str:
    """Text with "\\n" line ends, from UTF-8, UTF-16 or Windows-1252, gzipped or not."""
    content = gunzipped(content, source)
    try:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = content.decode("utf-16")
        elif b"\x00" in content[:2]:
            text = content.decode("utf-16-le" if content[0] else "utf-16-be")
        else:
            text = _decode_bytewise(content, source)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        encoding = error.encoding.replace("charmap", "utf-8")  # Windows-1252 was only the second try
        raise DataError(f"{source}, line {line}: not valid {encoding} text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _is_damaged_utf8(content: bytes) -> bool:
    """UTF-8 with a stray byte would turn into mojibake as Windows-1252."""
    valid = content.decode("utf-8", errors="ignore")
    stray_bytes = len(content) - len(valid.encode())
    wide = re.sub(r"[\x00-\x7f]+", "", valid)
    return stray_bytes <= len(wide) or not all(_UTF8_BY_CHANCE.fullmatch(one.encode()) for one in set(wide))


def _decode_bytewise(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        if _is_damaged_utf8(content):
            raise
    text = content.decode("cp1252")
    logger.warning("%s is not UTF-8, so it is read as Windows-1252; if letters look wrong, save it as UTF-8", source)
    return text


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("robustqa.windows-1252", _as_windows_1252)


def stream_lines(path: Path, advance: Callable[[int], None] | None = None) -> Iterator[str]:
    """The lines of a file too large to hold: UTF-8, Windows-1252 or marked UTF-16, gzipped or not.

    `advance` is told of the file's bytes as they are read.
    """
    try:
        with path.open("rb") as file:
            content: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            opening, told = content.peek(4), 0
            if opening.startswith(b"PK\x03\x04"):
                raise DataError(f"{path} is a zip archive or a workbook; unpack it, or save it as text")
            is_wide = opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding, errors = ("utf-16", "strict") if is_wide else ("utf-8-sig", "robustqa.windows-1252")
            with io.TextIOWrapper(content, encoding, errors) as text:
                while lines := text.readlines(1 << 20):
                    yield from lines
                    if advance and file.seekable():
                        advance(file.tell() - told)
                        told = file.tell()
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text; if it is an archive, unpack it") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def read_toml(path: Path, layout: type[Settings]) -> Settings:
    try:
        table = tomllib.loads(read_text(path))
        check_format(table.get("format"), path)
        return layout.model_validate(table)
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"{path}: not valid TOML: {error}") from None
    except ValidationError as error:
        raise SpecError(f"{path}: {explain(error)}") from None


def read_json(path: Path, layout: type[Settings], *, known_by: str, noun: str) -> Settings:
    """`known_by` is a key that tells our file from another program's of the same name."""
    try:
        table = json.loads(read_text(path))
    except ValueError:
        table = None
    if not isinstance(table, dict) or known_by not in table:
        raise DataError(f"{path} is not {noun}, or is damaged")
    check_format(table.get("format"), path)
    try:
        return layout.model_validate(table)
    except ValidationError as error:
        raise DataError(f"{path} is damaged: {explain(error)}") from None


def readable_json(value: Any, margin: str = "") -> str:
    """Indented JSON with lists of plain values on one line, so that a file stays short and diffs well."""
    inner = margin + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {readable_json(entry, inner)}" for key, entry in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + readable_json(entry, inner) for entry in value) + f"\n{margin}]"
    return json.dumps(value)


def check_format(found: object, source: Path | str) -> None:
    """Every stored format is at version 1."""
    if type(found) is not int:
        raise DataError(f"{source} has no format number; it should have format = 1")
    if found != 1:
        raise DataError(f"{source} has format {found!r}, and this robustqa reads format 1; upgrade robustqa")
