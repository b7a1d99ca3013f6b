"""Find out whether a multiple-choice model's accuracy is earned.

The names in `__all__` are the public interface. Each is imported on first use, so that
`import robustqa` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Item",
    "RobustQAError",
    "Run",
    "UnfinishedRunError",
    "attack",
    "benchmark",
    "compare",
    "import_conceptnet",
    "label_roles",
    "leaderboard",
    "load_items",
    "load_run",
    "parse_amr",
    "question_graphs",
    "report",
    "save_items",
    "train",
]

if TYPE_CHECKING:
    from robustqa.api import attack, benchmark, import_conceptnet, load_items, parse_amr, question_graphs, train
    from robustqa.data.files import save_items
    from robustqa.errors import RobustQAError
    from robustqa.evaluation.run import Run, load_run
    from robustqa.evaluation.runner import UnfinishedRunError
    from robustqa.item import Item
    from robustqa.language.srl import label_roles
    from robustqa.reporting import report
    from robustqa.reporting.gate import compare
    from robustqa.reporting.leaderboard import leaderboard

_HOMES = {
    "Item": "item",
    "RobustQAError": "errors",
    "Run": "evaluation.run",
    "UnfinishedRunError": "evaluation.runner",
    "attack": "api",
    "benchmark": "api",
    "compare": "reporting.gate",
    "import_conceptnet": "api",
    "label_roles": "language.srl",
    "leaderboard": "reporting.leaderboard",
    "load_items": "api",
    "load_run": "evaluation.run",
    "parse_amr": "api",
    "question_graphs": "api",
    "report": "reporting",
    "save_items": "data.files",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'robustqa' has no attribute {name!r}")
    return getattr(import_module(f"robustqa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
