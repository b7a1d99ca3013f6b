"""robustqa parse"""

import json
from pathlib import Path

import click

from robustqa.cli.amr import amr
from robustqa.cli.graph import graph
from robustqa.cli.texts import read_texts, text_options
from robustqa.display import one_line


@click.group()
def parse() -> None:
    """Analyse English text."""


parse.add_command(amr)
parse.add_command(graph)


@parse.command()
@text_options
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each sentence, in AllenNLP's shape.")
def srl(text: str | None, file: Path | None, tokenized: bool, as_json: bool) -> None:
    """Label the predicates of TEXT and their semantic roles."""
    from robustqa.language.srl import label_roles
    from robustqa.language.srl.frames import joined

    labelled = label_roles(read_texts(text, file), tokenized=tokenized)
    # Joined, so that output lines match input lines.
    sentences = list(map(joined, labelled)) if file or tokenized else labelled[0]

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
