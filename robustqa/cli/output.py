"""Results go to standard output, and everything else to standard error."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from robustqa.display import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

output_option = click.option(
    "-o", "--output", type=click.Path(dir_okay=False, readable=False, path_type=Path), help="The file to write."
)


def show(parts: Iterable["RenderableType"]) -> None:
    from rich.console import Console

    from robustqa.reporting.terminal import rendered

    click.echo(rendered(parts, Console()), nl=False, color=True)  # rich has already decided on colour


def note(message: str) -> None:
    click.echo(printable(message), err=True)
