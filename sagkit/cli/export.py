"""`sagkit export`: write a dataset as JSON Lines for other fine-tuning libraries."""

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
        Literal["prompt-completion", "messages", "preference"],
        typer.Option("--format", help="The dataset format, as trl defines it."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A new JSON Lines file.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="The split to write.")] = "train",
    template: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A prompt template that contains {prompt}.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="NAME", help="The answers' language, for running the drafts' tests.")
    ] = None,
    *,
    judging: options.Given,
    reading: options.Given,
) -> None:
    """Write a dataset, with its drafts and masks, for trl, Axolotl or LLaMA-Factory."""
    rows, execute = sagkit.load_data(data, **reading), sagkit.Execution(**judging)
    count = sagkit.export(rows, output, format=form, split=split, template=template, language=language, execute=execute)
    print(printable(f"Wrote {count:,} rows to {output}."))
