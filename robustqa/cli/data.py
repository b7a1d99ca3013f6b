"""robustqa data"""

from pathlib import Path

import click

from robustqa.cli.output import output_option, show, write_items
from robustqa.display import one_line


@click.group()
def data() -> None:
    """Check, summarise and convert data sets."""


@data.command("show")
@click.argument("spec", metavar="[DATA]", default="sample")
def show_data(spec: str) -> None:
    """Check every row, and summarise the data set."""
    from rich.text import Text

    from robustqa.data.summary import summarise
    from robustqa.evaluation.job import load_dataset
    from robustqa.reporting.diffs import diff_items
    from robustqa.reporting.terminal import hanging, show_diff

    dataset = load_dataset(spec)
    facts = hanging((Text(name, "dim"), Text(one_line(fact))) for name, fact in summarise(dataset.items).items())
    first = dataset.items[0]
    show(
        [Text(one_line(dataset.name), "bold"), facts, Text(), *show_diff(f"item {first.id}", diff_items(first, first))]
    )


@data.command()
@click.argument("spec", metavar="[DATA]", default="sample")
@output_option
def convert(spec: str, output: Path | None) -> None:
    """Write a data set as robustqa's JSON Lines, to a file or standard output."""
    from robustqa.evaluation.job import load_dataset
    from robustqa.storage import protect_inputs

    dataset = load_dataset(spec)
    if output:
        protect_inputs([output], dataset.files)
    write_items(dataset.items, output)
