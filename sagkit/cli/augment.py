"""`sagkit augment`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.errors import SagkitError
from sagkit.progress import printable
from sagkit.storage import require_free


def augment(
    data: Annotated[str, typer.Argument(metavar="DATA", help=options.DATA_HELP)],
    modes: Annotated[
        list[str],
        typer.Option("--mode", metavar="MODE", help="rag, sag, review, or a plugin's name; repeatable."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new dataset folder.")],
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="For sag: a run, or a checkpoint's folder or Hub id."),
    ] = None,
    assignments: options.Assignments = None,
    from_folder: options.FromFolder = None,
    source_column: options.SourceColumn = "source",
    target_column: options.TargetColumn = "target",
    group_column: options.GroupColumn = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply transforms in order, and save the result as a dataset folder."""
    from sagkit.plugins import load_plugin
    from sagkit.settings import parse_assignments

    settings = parse_assignments(assignments or [])
    keys = [f"{mode}.model" for mode in modes if "model" in load_plugin("transform", mode).model_fields]
    if model is not None:
        if not keys:
            raise SagkitError("No mode here uses --model. Add --mode sag, or leave it out.")
        settings |= dict.fromkeys(keys, model)
    elif "sag" in modes and "sag.model" not in settings:
        raise SagkitError("--mode sag needs --model: a run, or a checkpoint's folder or Hub id.")
    pipeline = sagkit.Pipeline.from_names(modes, settings)
    require_free(output)
    result = pipeline(
        sagkit.load_data(
            data,
            from_folder=from_folder,
            source_column=source_column,
            target_column=target_column,
            group_column=group_column,
        )
    )
    sagkit.save_data(result, output)
    sizes = {split: len(rows) for split, rows in result.items()}
    if as_json:
        print(json.dumps({"dataset": str(output), "splits": sizes}))
    else:
        print(printable(f"Saved {output}: {', '.join(f'{count:,} {split}' for split, count in sizes.items())} rows."))
