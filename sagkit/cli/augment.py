"""`sagkit augment`: apply a pipeline of transforms to a dataset."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import drafting_options, options, push
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.data_display import show_saved
from sagkit.core.errors import SagkitError
from sagkit.core.storage import require_free, require_new_file


@options.reads_data
@push.pushes_dataset
@drafting_options.serves
@drafting_options.samples_by_seed
def augment(
    data: options.DataArgument,
    output: options.DataOutput,
    modes: Annotated[
        list[str] | None,
        typer.Option(
            "--mode",
            metavar="MODE",
            help="A transform; repeatable. rag adds retrieved drafts, sag adds a model's drafts, and review masks "
            "their wrong tokens. tests writes tests from the answers, and mined adds CoNaLa's mined pairs. dedup drops "
            "repeated rows, and decontaminate drops training rows that match held-out ones. A plugin's name works too.",
        ),
    ] = None,
    pipeline_file: Annotated[
        Path | None,
        typer.Option("--pipeline", metavar="FILE", help="A TOML file of steps, which go before any --mode."),
    ] = None,
    save_pipeline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the steps to a new file, for --pipeline.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="The model that drafts for --mode sag: a run, a checkpoint, or a name at --server.",
        ),
    ] = None,
    language: options.DataLanguage = None,
    retriever: options.Retriever = None,
    assignments: options.Assignments = None,
    repo_id: push.Push = None,
    as_json: options.AsJson = False,
    *,
    sampling: options.Given,
    serving: options.Given,
    publishing: options.Given,
    reading: options.Given,
) -> None:
    """Add drafts or tests to a dataset, or clean it, and save it as a new folder."""
    from sagkit.core.plugins import load_plugin
    from sagkit.core.settings import parse_assignments
    from sagkit.transforms.pipeline import read_pipeline

    steps = (read_pipeline(pipeline_file) if pipeline_file else []) + [{"mode": mode} for mode in modes or []]
    if not steps:
        raise SagkitError("There is nothing to apply. Add --mode MODE, or --pipeline FILE.")
    settings = parse_assignments(assignments or [])
    keys = [f"{step['mode']}.model" for step in steps if "model" in load_plugin("transform", step["mode"]).model_fields]
    if (sampling or serving) and "sag.model" not in keys:
        raise SagkitError("Only --mode sag samples or uses a server. Add it, or leave those options out.")
    settings |= {f"sag.{key}": value for key, value in sampling.items()}
    if serving:
        settings["sag.server"] = drafting_options.server_settings(serving, model)
    elif model is not None:
        if not keys:
            raise SagkitError("No mode here uses --model. Add --mode sag, or leave it out.")
        settings |= dict.fromkeys(keys, model)
    elif {"mode": "sag"} in steps and not settings.keys() & {"sag.model", "sag.server.url"}:
        raise SagkitError("--mode sag needs --model: a run, or a checkpoint's folder or Hub id; or else --server.")
    if retriever is not None:
        if not any(step["mode"] == "rag" for step in steps):
            raise SagkitError("No mode here uses --retriever. Add --mode rag, or leave it out.")
        settings["rag.retriever"] = retriever
    pipeline = sagkit.Pipeline.from_steps(steps, settings)
    require_free(output)
    if save_pipeline is not None:
        require_new_file(save_pipeline)
    loaded = cache(partial(sagkit.load_data, data, language=language, **reading))
    push.check_early(repo_id, "dataset", publishing, loaded)
    if keys or any(str(getattr(step, "retriever", "bm25")).lower() != "bm25" for step in pipeline.transforms):
        keep_freed_memory()
    result = pipeline(loaded())
    sagkit.save_data(result, output)
    if save_pipeline is not None:
        pipeline.save(save_pipeline)
    show_saved(result, output, as_json)
    push.push_result(output, repo_id, publishing)
