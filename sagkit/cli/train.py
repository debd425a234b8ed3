"""`sagkit train`: fine-tune a model by one of the training methods."""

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
        str,
        typer.Argument(
            metavar="METHOD",
            help="seq2seq is plain fine-tuning, and rag adds a retrieved draft to the input. sag (self-augmented "
            "generation) also trains on the model's own drafts, and isagwr adds a reviewer that finds what to rewrite. "
            "mariancg follows the MarianCG paper, and retriever trains a dense retriever. A plugin's name works too.",
        ),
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
    resume: Annotated[bool, typer.Option("--resume", help="Resume the interrupted run in the output folder.")] = False,
    continue_from: Annotated[
        str | None, typer.Option("--continue", metavar="RUN", help="Train a finished run further, as a new run.")
    ] = None,
    repo_id: push.Push = None,
    as_json: options.AsJson = False,
    *,
    publishing: options.Given,
    reading: options.Given,
) -> dict[str, str] | None:
    """Train a model. With no --data or --recipe, this is a demo on a synthetic task."""
    from sagkit.core.errors import SagkitError
    from sagkit.core.settings import parse_assignments

    if method == "retriever" and repo_id:
        raise SagkitError("A retriever goes up inside a run that uses it. Leave out --push here.")
    settings = parse_assignments(assignments or [])
    push.check_early(repo_id, "model", publishing, lambda: None if data is None else sagkit.load_data(data, **reading))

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
    push.push_result(run.path, repo_id, publishing)
    return {"output": str(run.path)}
