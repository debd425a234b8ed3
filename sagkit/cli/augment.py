"""`sagkit augment`: apply a pipeline of transforms to a dataset."""

import hashlib
import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options, push
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.data_display import show_saved
from sagkit.core.errors import SagkitError
from sagkit.core.storage import locked, require_free, require_new_file


def _reserved(output: Path) -> AbstractContextManager[None]:
    """Keep a second command from paying for drafts that it could not save."""
    from sagkit.core.store import cache_folder

    name = hashlib.sha256(os.fsencode(output.resolve())).hexdigest()[:16]
    return locked(output, "command is drafting for", lock_file=cache_folder() / "locks" / name)


@options.option_groups(
    sampling=options.SeededSampling,
    serving=options.Serving,
    judging=options.Judging,
    guiding=options.Guiding,
    sharding=options.Sharding,
    publishing=push.Publishing,
    reading=options.Reading,
)
def augment(
    data: str,
    output: options.Output,
    modes: Annotated[list[str] | None, typer.Option("--mode")] = None,
    pipeline_file: Annotated[Path | None, typer.Option("--pipeline")] = None,
    save_pipeline: Path | None = None,
    model: str | None = None,
    language: str | None = None,
    retriever: str | None = None,
    budget: int | None = None,
    resample: options.Resample = False,
    assignments: options.Assignments = None,
    repo_id: push.Push = None,
    as_json: options.AsJson = False,
    *,
    sampling: options.Given,
    serving: options.Given,
    judging: options.Given,
    guiding: options.Given,
    sharding: options.Given,
    publishing: options.Given,
    reading: options.Given,
) -> dict[str, str]:
    """Draft, verify and accept answers for a dataset, or clean it, and save it as a new folder."""
    from sagkit.cli.yield_display import show_yields
    from sagkit.core.plugins import load_plugin
    from sagkit.core.settings import parse_assignments
    from sagkit.data.schema.judgements import count_sources
    from sagkit.data.schema.record import record_of
    from sagkit.data.schema.rows import has_answers
    from sagkit.transforms.pipeline import read_pipeline

    steps = (read_pipeline(pipeline_file) if pipeline_file else []) + [{"mode": mode} for mode in modes or []]
    if not steps:
        raise SagkitError("There is nothing to apply. Add --mode MODE, or --pipeline FILE.")
    settings = parse_assignments(assignments or [])
    keys = [f"{step['mode']}.model" for step in steps if "model" in load_plugin("transform", step["mode"]).model_fields]
    sampling |= {
        key: value for key, value in {"budget": budget, "resample": resample or None}.items() if value is not None
    }
    if (sampling or serving) and "sag.model" not in keys:
        raise SagkitError("Only --mode sag samples or uses a server. Add it, or leave those options out.")
    settings |= {f"sag.{key}": value for key, value in sampling.items()}
    if serving:
        settings["sag.server"] = options.server_settings(serving, model)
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
    used = {step["mode"] for step in steps}
    if (guiding and "verify" not in used) or (judging and not used & {"verify", "tests"}):
        raise SagkitError("No mode here takes the options for running code. Add --mode verify, or leave them out.")
    settings |= {f"verify.{key}": value for key, value in guiding.items()}
    settings |= {f"{mode}.execution": judging for mode in used & {"verify", "tests"}}
    pipeline = sagkit.Pipeline.from_steps(steps, settings)
    require_free(output)
    # Beside the output, shards are on a disk that has room for it, and that a cluster's nodes probably share.
    shards = Path(sharding.get("shard_folder", output.resolve().parent), f"{output.resolve().name}.sagkit-shards")
    if output.resolve() in shards.resolve().parents or any(map(Path.is_file, shards.parents)):
        raise SagkitError(f"Cannot keep shards in {shards.parent}. Choose a folder, and one outside the output.")
    sharding["shard_folder"] = shards
    spread = sagkit.Sharding(**sharding)
    if save_pipeline is not None:
        require_new_file(save_pipeline)
    loaded = cache(partial(sagkit.load_data, data, language=language, **reading))
    push.check_early(repo_id, "dataset", publishing, loaded)
    is_dense = any(str(getattr(step, "retriever", "bm25")).lower() != "bm25" for step in pipeline.transforms)
    if (keys or is_dense) and not (serving or spread.executor):
        keep_freed_memory()
    is_paid = spread.executor or any(getattr(step, "server", None) for step in pipeline.transforms)
    with _reserved(output) if is_paid else nullcontext():
        result = pipeline(loaded(), spread)
        sagkit.save_data(result, output)
    shutil.rmtree(shards, ignore_errors=True)
    if save_pipeline is not None:
        pipeline.save(save_pipeline)
    if not as_json:
        show_yields(
            record_of(result)["steps"][-len(steps) :],
            count_sources(train) if (train := loaded().get("train")) else 0,
        )
    show_saved(result, output, as_json)
    push.push_result(output, repo_id, publishing)
    return {
        "case": "verified"
        if used & {"verify", "accept"}
        else "answered"
        if has_answers(result.get("train") or next(iter(result.values())))
        else "unanswered"
    }
