"""What every data source has in common."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from robustqa.errors import DataError
from robustqa.hashing import digest
from robustqa.item import Item
from robustqa.registry import Labelled


@dataclass(frozen=True)
class Dataset:
    name: str
    spec: str
    items: Sequence[Item]
    files: Sequence[Path] = ()  # no output may overwrite these

    def sample(self, limit: int | None, seed: int) -> list[Item]:
        """Up to `limit` items in the file's order. A larger limit only adds to the choice."""
        if limit is None:
            return list(self.items)
        ranked = sorted(self.items, key=lambda item: digest("limit", seed, item.content_hash, item.id))
        chosen = {item.id for item in ranked[:limit]}
        return [item for item in self.items if item.id in chosen]


class DataSource(Labelled):
    lang: str | None = Field(default=None, description="the language of items whose meta has no lang")

    @abstractmethod
    def read(self) -> list[Item]: ...

    def files(self) -> list[Path]:
        return []

    def load(self) -> Dataset:
        items = self.read()
        if not items:
            raise DataError(f"{self.spec} has no items")
        if self.lang:
            items = [replace(item, meta={**item.meta, "lang": item.meta.get("lang") or self.lang}) for item in items]
        return Dataset(self.label, self.spec, items, self.files())


def with_unique_ids(items: Iterable[tuple[str, Item]]) -> list[Item]:
    """Numbers the repeats of a derived id, and refuses any other repeated id. Each item comes with its place."""
    places: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    unique = []
    for place, item in items:
        if item.id in places and item.id == replace(item, id="").id:
            repeats[item.id] += 1
            item = replace(item, id=f"{item.id}-{repeats[item.id] + 1}")
        if item.id in places:
            raise DataError(f"{place}: the id {item.id!r} is already used at {places[item.id]}")
        places[item.id] = place
        unique.append(item)
    return unique
