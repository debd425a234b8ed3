"""`sagkit export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import sagkit
from sagkit.cli import options, scoring_options
from sagkit.core.progress import printable


@options.reads_data
@scoring_options.judges
def export(
    data: options.DataArgument,
    form: Annotated[
        Literal["prompt-completion", "messages", "preference"], typer.Option("--format", help="The rows' shape.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A new JSON Lines file.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="The rows to write.")] = "train",
    template: Annotated[str | None, typer.Option(metavar="TEXT", help="The text round each {prompt}.")] = None,
    language: Annotated[str | None, typer.Option(metavar="NAME", help="To run the drafts' tests.")] = None,
    *,
    judging: scoring_options.Scoring,
    reading: options.Reading,
) -> None:
    """Write a dataset, with its drafts and masks, for trl, Axolotl or LLaMA-Factory."""
    rows, execute = sagkit.load_data(data, **reading), sagkit.Execution(**judging)
    count = sagkit.export(rows, output, format=form, split=split, template=template, language=language, execute=execute)
    print(printable(f"Wrote {count:,} rows to {output}."))
