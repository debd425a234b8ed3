"""`sagkit evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.display import show_scores
from sagkit.errors import SagkitError
from sagkit.storage import require_new_file, write_json_lines


@options.reads_data
def evaluate(
    run: options.RunPath,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help=f"{options.DATA_HELP} [default: the run's own]"),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="[default: the first there is of test, validation and train]"),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="conala, codexglue, skcoder or mariancg. [default: the data's own]"),
    ] = None,
    rounds: options.Rounds = None,
    retrieval_rank: Annotated[int, typer.Option(metavar="K", help="Start from the K-th best hit.")] = 1,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Save the predictions as JSON Lines."),
    ] = None,
    as_json: options.AsJson = False,
    *,
    reading: options.Reading,
) -> None:
    """Score a run: BLEU and exact match after each round."""
    if output is not None:
        require_new_file(output)
    if reading and data is None:
        raise SagkitError("--from, --targets and the column options go with --data. Add it, or leave them out.")
    rows = None if data is None else sagkit.load_data(data, **reading)
    result = sagkit.evaluate(run, rows, split=split, protocol=protocol, rounds=rounds, retrieval_rank=retrieval_rank)
    predictions = result.pop("predictions")
    if output is not None:
        write_json_lines(output, predictions)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show_scores(result)
