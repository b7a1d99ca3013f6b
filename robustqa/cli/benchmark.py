"""robustqa benchmark"""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from robustqa.cli.output import device_option, note, show
from robustqa.display import counted, one_line

if TYPE_CHECKING:
    from rich.console import RenderableType

    from robustqa.evaluation.run import Run
    from robustqa.evaluation.runner import Preview


@click.command()
@click.argument("suite", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-d", "--data", multiple=True, metavar="DATA", help="A data set; repeatable.  [default: sample]")
@click.option(
    "-m", "--model", "models", multiple=True, metavar="MODEL", help="A model; repeatable.  [default: two small ones]"
)
@click.option(
    "-a",
    "--attack",
    "attacks",
    multiple=True,
    metavar="ATTACK",
    help="An attack, or clean for none; repeatable.  [default: those that fit the data]",
)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="The run's folder.  [default: runs/DATE-TIME]"
)
@click.option("--dry-run", is_flag=True, help="Show one item's exact input and the amount of work; score nothing.")
@click.option("--limit", type=int, help="Use a seeded sample of this many items from each data set.")
@click.option("--seed", type=int, help="Seeds the attacks and the sample.  [default: 0]")
@click.option("--repeats", type=int, help="Draws of each random attack.  [default: 1]")
@device_option
@click.option("--dtype", default="auto", help="float32, bfloat16 or float16.  [default: float32]")
@click.option("--no-cache", is_flag=True, help="Neither read nor write cached scores.")
def benchmark(
    suite: Path | None,
    data: tuple[str, ...],
    models: tuple[str, ...],
    attacks: tuple[str, ...],
    out: Path | None,
    dry_run: bool,
    device: str,
    dtype: str,
    no_cache: bool,
    **sampling: Any,
) -> None:
    """Score models on clean and attacked data, and report the difference.

    SUITE is a TOML file that names the data, models and attacks; options replace what it says.
    Scores are cached as they are made, so running the same command again resumes it.

    \b
    robustqa benchmark -d csqa:dev -m causal:openai-community/gpt2 -a srl
    """
    from robustqa.evaluation.job import build_job
    from robustqa.evaluation.runner import UnfinishedRunError, execute, pending_name, preview
    from robustqa.models.base import Runtime

    job = build_job(suite, data or None, models or None, attacks or None, **sampling)
    runtime = Runtime(device, dtype)
    if dry_run:
        for one in preview(job, runtime, use_cache=not no_cache):
            show(_describe(one))
            click.echo("".join(f"  {line}\n" for line in one.inputs))  # not wrapped, so that every space shows
        return
    try:
        _show_run(execute(job, runtime, use_cache=not no_cache, out=out or _folder(pending_name(job))))
    except UnfinishedRunError as error:
        if error.run.cells:
            _show_run(error.run)
        raise


def _folder(pending: str) -> Path:
    """A new one, unless the same command left answers in one that only an unfinished run may reuse."""
    if unfinished := sorted(Path("runs").glob(f"[0-9]*-[0-9]*/{pending}")):
        note(f"Going on with the unfinished run in {unfinished[-1].parent}.")
        return unfinished[-1].parent
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    names = (Path("runs", f"{stamp}-{number}" if number > 1 else stamp) for number in count(1))
    return next(name for name in names if not name.exists())


def _show_run(run: "Run") -> None:
    from robustqa.reporting.terminal import renderables

    show(renderables(run))
    note(f"Saved the run in {run.folder}.")


def _describe(one: "Preview") -> Iterator["RenderableType"]:
    from rich.text import Text

    from robustqa.reporting.terminal import hanging

    trial = one.trial
    attacks = [f"{attacked.recipe.spec} ({counted(attacked.draw_count, 'draw')})" for attacked in trial.attacked]
    attacks += [f"{recipe.spec} (a search, whose work is not counted)" for recipe in trial.recipes if recipe.searches]
    tokens = "" if one.tokens is None else f", in {counted(one.tokens, 'token')}"
    work = f"{counted(one.total, f'distinct {one.unit}')}: {one.cached:,} cached, {one.total - one.cached:,} to score"
    facts = {"items": f"{len(trial.clean):,}", "attacks": ", ".join(attacks) or "none", "work": work + tokens}
    yield Text(one_line(f"{one.model} on {trial.dataset.name}"), "bold")
    yield hanging((Text(name, "dim"), Text(one_line(fact))) for name, fact in facts.items())
    yield Text(one_line(f"input for item {trial.clean[0].id}:"), "dim")
