"""robustqa parse"""

import json
import sys
from pathlib import Path

import click

from robustqa.display import one_line


@click.group()
def parse() -> None:
    """Analyse English text."""


@parse.command()
@click.argument("text", required=False)
@click.option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    help="A file with a sentence on each line; - for standard input.",
)
@click.option("--tokenized", is_flag=True, help="Words are already separated by spaces.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each sentence, in AllenNLP's shape.")
def srl(text: str | None, file: Path | None, tokenized: bool, as_json: bool) -> None:
    """Label the predicates of TEXT and their semantic roles."""
    from robustqa.language.srl import label_roles
    from robustqa.language.srl.frames import joined
    from robustqa.storage import decode, read_text

    if file is not None and text is None:
        content = decode(sys.stdin.buffer.read(), "stdin") if str(file) == "-" else read_text(file)
        lines = [line for line in content.split("\n") if line.strip()]
        sentences = list(map(joined, label_roles(lines, tokenized=tokenized)))  # so that output lines match input lines
    elif file is None and text and text.strip():
        found = label_roles([text], tokenized=tokenized)[0]
        sentences = [joined(found)] if tokenized else found
    else:
        raise click.UsageError("give either TEXT or --file")

    for sentence in sentences:
        shaped = sentence.to_allennlp()
        if as_json:
            click.echo(json.dumps(shaped))
            continue
        click.secho(one_line(" ".join(shaped["words"])), bold=True)
        for frame, verb in zip(sentence.frames, shaped["verbs"], strict=True):
            click.echo(f"  {one_line(frame.roleset)}: {one_line(verb['description'])}")
        if not sentence.frames:
            click.echo("  no predicate")
