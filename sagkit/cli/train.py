"""`sagkit train`: fine-tune a model by one of the training methods."""

import json
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options, push
from sagkit.cli.allocator import keep_freed_memory
from sagkit.core.errors import SagkitError


@options.option_groups(training=options.Training, publishing=push.RunPublishing, reading=options.Reading)
def train(
    method: str,
    unlabelled: str | None = None,
    assignments: options.Assignments = None,
    output: options.OptionalOutput = None,
    resume: Annotated[bool, typer.Option("--resume")] = False,
    continue_from: Annotated[str | None, typer.Option("--continue")] = None,
    repo_id: push.Push = None,
    as_json: options.AsJson = False,
    *,
    training: options.Given,
    publishing: options.Given,
    reading: options.Given,
) -> dict[str, str] | None:
    """Train a model. With no --data or --recipe, this is a demo on a synthetic task."""
    from sagkit.core.settings import parse_assignments

    if method == "retriever" and repo_id:
        raise SagkitError("A retriever goes up inside a run that uses it. Leave out --push here.")
    settings = parse_assignments(assignments or [])
    data = training.get("data")
    push.check_early(repo_id, "model", publishing, lambda: None if data is None else sagkit.load_data(data, **reading))

    from sagkit import trainers
    from sagkit.cli.display import show_run
    from sagkit.core.processes import rank_and_world_size

    keep_freed_memory()
    training |= {"unlabelled": unlabelled, "continue_from": continue_from}
    run = trainers.train(method, settings=settings, output=output, resume=resume, **training, **reading)
    if rank_and_world_size()[0] > 0:
        return None
    if as_json:
        print(json.dumps({"run": str(run.path), **run.manifest}, indent=2))
    else:
        show_run(run)
    push.push_result(run.path, repo_id, publishing)
    return {"output": str(run.path)}
