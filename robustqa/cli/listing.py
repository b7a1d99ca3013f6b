"""robustqa list"""

import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

from robustqa.cli.output import show

if TYPE_CHECKING:
    from rich.console import RenderableType

    from robustqa.registry import Component, Registry


@click.command("list")
@click.argument("what", required=False, type=click.Choice(["attacks", "models", "data"]))
def list_components(what: str | None) -> None:
    """List attacks, models and data sets, with the keys of their specs."""
    from robustqa.attacks import ATTACKS
    from robustqa.data import DATA
    from robustqa.data.files import DataFile
    from robustqa.models import MODELS

    registries: dict[str, Registry[Any]] = {"attacks": ATTACKS, "models": MODELS, "data": DATA}
    for name, registry in registries.items():
        if what in (None, name):
            components = list(map(registry.load, registry.classes))
            show(_describe(name, [*components, DataFile] if registry is DATA else components))


def _describe(title: str, components: list[type["Component"]]) -> Iterator["RenderableType"]:
    from rich.text import Text

    from robustqa.reporting.terminal import hanging

    shared = set.intersection(*(set(component.spec_keys()) for component in components))
    rows = []
    for component in components:
        kind = getattr(component, "kind", None)
        summary = (inspect.getdoc(component) or "") + (f" [{kind}]" if isinstance(kind, str) else "")
        target = component.model_fields.get("target") if component.keyword != "PATH" else None
        rows.append((Text(component.keyword + (":TARGET" if target else ""), "bold"), Text(summary)))
        if target:
            rows.append((Text("  TARGET", "dim"), Text(str(target.description))))
        rows += [
            (Text(f"  {key}=", "dim"), Text(_explain(component, key)))
            for key in component.spec_keys()
            if key not in shared
        ]
    if shared:
        rows.append((Text("any of these", "bold"), Text()))
        rows += [(Text(f"  {key}=", "dim"), Text(_explain(components[0], key))) for key in sorted(shared)]
    yield from (Text(title.capitalize(), "bold underline"), hanging(rows), Text())


def _explain(component: type["Component"], key: str) -> str:
    field = component.model_fields[component.spec_keys()[key]]
    choices = f"{'|'.join(get_args(field.annotation))}: " if get_origin(field.annotation) is Literal else ""
    return f"{choices}{field.description}" + ("" if field.default is None else f" (default {field.default})")
