"""Knows the plug-ins by name. An installed one is imported only when it is named."""

import logging
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import EntryPoint, distributions
from typing import Any

from robustqa.errors import first_line

logger = logging.getLogger(__name__)

GROUPS = {"attack": "robustqa.attacks", "model": "robustqa.scorers"}  # of entry points, by a registry's noun


@dataclass(frozen=True)
class Plugin:
    origin: str  # a file, a module, or a package and its version
    component: Callable[[], Any]  # gives its class, as the registry would a built-in one


loaded: dict[tuple[str, str], Plugin] = {}  # by noun and keyword


@contextmanager
def temporarily() -> Iterator[None]:
    """Forgets the plug-ins that are loaded inside it."""
    before = dict(loaded)
    try:
        yield
    finally:
        loaded.clear()
        loaded.update(before)


def plugins_of(noun: str, built_in: Collection[str]) -> dict[str, Plugin]:
    if noun not in GROUPS:
        return {}
    installed = _installed(noun, frozenset(built_in), tuple(sys.path))
    return installed | {keyword: plugin for (its_noun, keyword), plugin in loaded.items() if its_noun == noun}


def keyword_fault(keyword: object, noun: str, built_in: Collection[str]) -> str | None:
    from robustqa.attacks import CLEAN
    from robustqa.attacks.sets import named_sets

    if not isinstance(keyword, str) or not re.fullmatch(r"[A-Za-z][\w-]*", keyword):
        return f"its keyword {keyword!r} should be a letter, and then letters, digits, - or _"
    if keyword in built_in or keyword in ([CLEAN, *named_sets()] if noun == "attack" else ["function", "lm-eval"]):
        return f"robustqa has its own {keyword!r}, which stays; give the plug-in another keyword"
    return None


@cache
def _entry_points(search_path: tuple[str, ...]) -> list[tuple[EntryPoint, str]]:
    """Ours, each with its package. Packages are read one by one, so that damaged metadata stops no command."""
    found: dict[str, list[tuple[EntryPoint, str]]] = {}
    for package in distributions(path=list(search_path)):
        text = package.read_text("entry_points.txt") or ""
        if "robustqa." in text:
            origin = f"{package.name} {package.version}"
            try:
                found.setdefault(package.name, [(point, origin) for point in package.entry_points])
            except (TypeError, ValueError) as error:
                logger.warning(
                    "going on without the plug-ins of %s: damaged entry points (%s)", origin, first_line(error)
                )
    return [entry for name in sorted(found) for entry in found[name]]


@cache
def _installed(noun: str, built_in: frozenset[str], search_path: tuple[str, ...]) -> dict[str, Plugin]:
    found: dict[str, Plugin] = {}
    for point, origin in _entry_points(search_path):
        if point.group != GROUPS[noun]:
            continue
        rival = found.get(point.name)
        if fault := keyword_fault(point.name, noun, built_in) or (rival and f"{rival.origin} has that keyword too"):
            logger.warning("going on without the plug-in %s of %s: %s", point.name, origin, fault)
        else:
            found[point.name] = Plugin(origin, cache(partial(_import, point, noun, origin)))
    return found


def _import(point: EntryPoint, noun: str, origin: str) -> Any:
    from robustqa.plugin.loading import load_entry_point

    return load_entry_point(point, noun, origin)
