"""`sagkit evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.display import show_scores
from sagkit.errors import SagkitError
from sagkit.storage import require_free, write_json_lines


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
    protocol: Annotated[str | None, typer.Option(metavar="NAME", help="How to score. [default: conala]")] = None,
    rounds: options.Rounds = None,
    retrieval_rank: Annotated[int, typer.Option(metavar="K", help="Start from the K-th best hit.")] = 1,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Save the predictions as JSON Lines."),
    ] = None,
    from_folder: options.FromFolder = None,
    source_column: options.SourceColumn = "source",
    target_column: options.TargetColumn = "target",
    group_column: options.GroupColumn = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a run: BLEU and exact match after each round."""
    if output is not None:
        if output.is_dir():
            raise SagkitError(f"{output} is a folder. Give -o a new file's name.")
        require_free(output)
    rows = None
    if data is not None:
        rows = sagkit.load_data(
            data,
            from_folder=from_folder,
            source_column=source_column,
            target_column=target_column,
            group_column=group_column,
        )
    elif (from_folder, source_column, target_column, group_column) != (None, "source", "target", None):
        raise SagkitError("--from and the column options go with --data. Add it, or leave them out.")
    result = sagkit.evaluate(run, rows, split=split, protocol=protocol, rounds=rounds, retrieval_rank=retrieval_rank)
    predictions = result.pop("predictions")
    if output is not None:
        write_json_lines(output, predictions)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show_scores(result)
