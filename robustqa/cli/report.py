"""robustqa report"""

import sys
from pathlib import Path

import click

from robustqa.cli.output import note, output_option, show


@click.command()
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["terminal", "markdown", "json"]),
    help="[default: terminal on a screen, json for a .json file, and otherwise markdown]",
)
@output_option
def report(run: Path, format_name: str | None, output: Path | None) -> None:
    """Report a saved run.

    RUN is its folder, or its results.json alone, in which case no item is quoted.
    """
    from robustqa import reporting
    from robustqa.evaluation.run import RUN_FILES, load_run
    from robustqa.reporting.terminal import renderables
    from robustqa.storage import protect_inputs, replacing, write_lines

    loaded = load_run(run)
    if output and str(output) != "-":
        if format_name is None and output.suffix.lower() in (".html", ".tex", ".csv"):
            raise click.UsageError(f"there is no {output.suffix} report; name the file .md, or give --format")
        protect_inputs([output], [run, *((run if run.is_dir() else run.parent) / name for name in RUN_FILES)])
        text = reporting.report(loaded, format_name or ("json" if output.suffix == ".json" else "markdown"))
        with replacing(output) as partial:
            write_lines(partial, [text.rstrip("\n")])
        note(f"Wrote {output}.")
    elif format_name in (None, "terminal") and sys.stdout.isatty():
        show(renderables(loaded))
    else:
        click.echo(reporting.report(loaded, format_name or "markdown"), nl=False)
