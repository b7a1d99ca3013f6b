"""Runs a plug-in's code, and says what went wrong in it."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from robustqa.errors import first_line


@contextmanager
def guarded(
    failure: Callable[[str], Exception], file: str | None = None, expected: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Raises `failure(cause)` for any error, with its line in `file`. What is printed stays out of the results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except expected:
        raise
    except (Exception, SystemExit) as error:
        cause = type(error).__name__ + (f": {first_line(error)}" if str(error).strip() else "")
        if lines := [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]:
            cause += f" ({Path(str(file)).name}, line {lines[-1]})"
        raise failure(cause) from error
