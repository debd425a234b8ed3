"""`sagkit train`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options, push
from sagkit.cli.allocator import keep_freed_memory


@options.reads_data
@push.pushes_run
def train(
    method: Annotated[
        str, typer.Argument(metavar="METHOD", help="isagwr, sag, rag, seq2seq, mariancg, retriever, or a plugin.")
    ],
    data: Annotated[str | None, typer.Option("--data", metavar="DATA", help=options.DATA_HELP)] = None,
    language: options.DataLanguage = None,
    model: options.Model = None,
    retriever: options.Retriever = None,
    recipe: options.Recipe = None,
    assignments: options.Assignments = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="RUN", help="The run folder. [default: runs/METHOD]")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the output folder.")] = False,
    continue_from: Annotated[
        str | None, typer.Option("--continue", metavar="RUN", help="Train a finished run further, as a new run.")
    ] = None,
    repo_id: push.Push = None,
    as_json: options.AsJson = False,
    *,
    terms: push.PushOptions,
    reading: options.Reading,
) -> dict[str, str] | None:
    """Train a model. With no --data or --recipe, this is a demo on a synthetic task."""
    from sagkit.core.errors import SagkitError
    from sagkit.core.settings import parse_assignments

    if method == "retriever" and repo_id:
        raise SagkitError("A retriever goes up inside a run that uses it. Leave out --push here.")
    settings = parse_assignments(assignments or [])
    push.check_early(repo_id, "model", terms, lambda: None if data is None else sagkit.load_data(data, **reading))

    from sagkit import trainers
    from sagkit.cli.display import show_run
    from sagkit.core.processes import rank_and_world_size

    keep_freed_memory()
    run = trainers.train(
        method,
        data,
        model=model,
        retriever=retriever,
        recipe=recipe,
        settings=settings,
        output=output,
        resume=resume,
        language=language,
        continue_from=continue_from,
        **reading,
    )
    if rank_and_world_size()[0] > 0:
        return None
    if as_json:
        print(json.dumps({"run": str(run.path), **run.manifest}, indent=2))
    else:
        show_run(run)
    push.push_result(run.path, repo_id, terms)
    return {"output": str(run.path)}
