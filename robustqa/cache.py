"""A key-value store in SQLite, for scores and labels."""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

logger = logging.getLogger(__name__)

BUSY_SECONDS = 60
KEYS_PER_QUERY = 500


class Cache:
    """Holds JSON values. With no path, or after a fault, it holds nothing and the work goes on."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._database: sqlite3.Connection | None = None
        if path is not None:
            with self._surviving_faults():
                path.parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(path, timeout=BUSY_SECONDS)
                self._database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value) WITHOUT ROWID")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            logger.warning("going on without the cache %s: %s", self.path, error)
            self.close()

    def get(self, keys: Iterable[str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self._database is not None:
            wanted = list(keys)
            with self._surviving_faults():
                for start in range(0, len(wanted), KEYS_PER_QUERY):
                    some = wanted[start : start + KEYS_PER_QUERY]
                    query = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(some))})"
                    found.update((key, json.loads(value)) for key, value in self._database.execute(query, some))
        return found

    def put(self, entries: Mapping[str, Any]) -> None:
        if self._database is not None:
            rows = [(key, json.dumps(value)) for key, value in entries.items()]
            with self._surviving_faults(), self._database:
                self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)
