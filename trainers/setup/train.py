"""The `train` entry point, which resolves the recipe, settings and data, and runs a method."""

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from accelerate.utils.memory import should_reduce_batch_size
from datasets import DatasetDict

from sagkit.core.errors import SagkitError, reason
from sagkit.core.plugins import load_plugin
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.core.settings import flatten, with_overrides
from sagkit.core.storage import MANIFEST, is_free, require_free
from sagkit.data.catalogue.synthetic import DEMO, DEMOS, UNLABELLED_DEMO
from sagkit.data.loading import Data, load_data
from sagkit.models.device import get_device
from sagkit.models.factory import SCRATCH
from sagkit.runs.run import Run, load_run
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.loop.tracking import check_trackers
from sagkit.trainers.setup.lineage import continued_recipe
from sagkit.trainers.setup.recipe import Recipe, read_recipe
from sagkit.trainers.setup.run_creation import announce_run, check_resumable, continuation_hint, create_run
from sagkit.trainers.setup.settings import RunSettings, checked_settings, legacy_defaults
from sagkit.trainers.stages.base_trainer import BaseTrainer
from sagkit.trainers.stages.unlabelled import with_unlabelled
from sagkit.transforms.pipeline import Pipeline


def _default_output(method: str, resume: bool) -> Path:
    """Return the first free one of runs/METHOD, runs/METHOD-2 and so on, or when resuming the last used one."""
    paths = (Path("runs", method if number == 1 else f"{method}-{number}") for number in count(1))
    last = None
    while not is_free(path := next(paths)):
        last = path
    return last if resume and last else path


def with_model_names(
    settings: Mapping[str, Any] | None, model: str | Path | None, retriever: str | Path | None
) -> dict[str, Any]:
    names = {"model.name": model, "retriever.name": retriever}
    return flatten(settings or {}) | {key: str(name) for key, name in names.items() if name is not None}


def choose_recipe(
    kind: type[BaseTrainer], recipe: str | Path | None, data: Data | None, overrides: Mapping[str, Any]
) -> Recipe:
    demo, model = UNLABELLED_DEMO if kind.reads_unanswered else DEMO, overrides.get("model.name")
    is_demo = data is None or (isinstance(data, str) and data in DEMOS)
    if recipe is not None:
        plan = read_recipe(recipe)
    elif is_demo and model in (None, SCRATCH):
        plan = read_recipe(demo)
    else:
        plan = read_recipe(SCRATCH) if model == SCRATCH else Recipe(data=demo)
    return plan.over(read_recipe(kind.base_recipe)) if kind.base_recipe else plan


def resolve_settings(
    kind: type[BaseTrainer], plan: Recipe, overrides: Mapping[str, Any]
) -> tuple[RunSettings, Pipeline]:
    """Apply `overrides` to the recipe, and return its validated settings and data steps."""
    modes = {step["mode"] for step in plan.steps or []}
    for_steps = {key: value for key, value in overrides.items() if key.partition(".")[0] in modes}
    steps = Pipeline.from_steps(plan.steps or [], for_steps)
    others = {key: value for key, value in overrides.items() if key not in for_steps}
    settings = checked_settings(kind.settings_class, with_overrides(plan.values, others))
    check_trackers(settings.trackers)
    return settings, steps


def _has_run(path: Path, resume: bool) -> bool:
    exists = (path / MANIFEST).is_file()
    if exists and not resume:
        RunFolder(path).manifest()
        raise SagkitError(f"{path} already holds a run. Nothing was changed; add --resume, or choose another -o.")
    if not exists:
        require_free(path)
        if resume:
            note(f"There is nothing to resume in {path}, so a new run starts.")
    return exists


def train(
    method: str = "isagwr",
    data: Data | None = None,
    *,
    unlabelled: Data | None = None,
    model: str | Path | None = None,
    retriever: str | Path | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    output: str | Path | None = None,
    resume: bool = False,
    continue_from: str | Path | None = None,
    from_folder: str | Path | None = None,
    targets: str | Path | None = None,
    source_column: str = "source",
    target_column: str = "target",
    group_column: str | None = None,
    source_template: str | None = None,
    quoting: str | None = None,
    language: str | None = None,
) -> Run:
    """Train a model into a run folder, and score it. With no arguments, this is the demo.

    Args:
        method: "seq2seq", "rag", "sag", "isagwr", "selftrain", "mariancg", "retriever", or a plugin's name.
        data: Anything that `load_data` reads. The default is the recipe's data.
        unlabelled: For "selftrain", more sources to find answers for. A file is read in the same way as `data`.
        model: The checkpoint to start from: a Hub id, a folder, a run, or "scratch".
        retriever: What finds examples: "bm25", a run that has a dense retriever, or a sentence encoder.
        recipe: A shipped recipe's name, or a TOML file of settings.
        settings: Settings that go over the recipe's, such as `{"generator.epochs": 3}`.
        output: The run folder. The default is the first free one of runs/METHOD, runs/METHOD-2 and so on.
        resume: Whether to go on from the last checkpoint in `output`. Any other argument must agree with that run.
        continue_from: A finished run to start from, with its generator, its settings and, by default, its data.
        from_folder, targets, source_column, target_column, group_column, source_template, quoting, language: How to
            read `data`. `load_data` describes each.
    """
    kind: type[BaseTrainer] = load_plugin("trainer", method)
    get_device()  # Joins the launcher's other processes.
    path = Path(output).expanduser() if output else on_main_process(lambda: _default_output(method, resume))
    folder, resuming = RunFolder(path), on_main_process(lambda: _has_run(path, resume))

    overrides = with_model_names(settings, model, retriever)
    parent = None if continue_from is None else load_run(continue_from)
    if parent and (recipe or "model.name" in overrides):
        raise SagkitError("--continue takes its model and settings from that run. Leave out --model and --recipe.")
    if resuming:
        overrides = legacy_defaults(folder.manifest().settings) | overrides
    if resuming and recipe is None:
        plan = Recipe(folder.manifest().settings)
    elif parent:
        plan = continued_recipe(parent, overrides, has_new_data=data is not None)
    else:
        plan = choose_recipe(kind, recipe, data, overrides)
    resolved, steps = resolve_settings(kind, plan, overrides)
    kind = kind.for_settings(resolved)

    if unlabelled is not None and not kind.reads_unanswered:
        raise SagkitError(f"{method} trains only on rows with answers. Use selftrain, or leave out --unlabelled.")
    columns: dict[str, Any] = {"source_column": source_column, "target_column": target_column}
    columns |= {"group_column": group_column, "source_template": source_template, "quoting": quoting}

    def labelled(given: Data | None) -> DatasetDict:
        if given is None and parent:
            last_round = kind.reads_unanswered and parent.folder.last_round()
            return load_data(last_round) if last_round else parent.rows.with_held_out()
        if given is None:
            raise SagkitError(f"The recipe {recipe} names no data. Add --data.")
        return load_data(given, from_folder=from_folder, targets=targets, language=language, **columns)

    def loaded(given: Data | None) -> DatasetDict:
        return labelled(given) if unlabelled is None else with_unlabelled(labelled(given), unlabelled, columns)

    if resuming:
        if data is None and unlabelled is not None and not (parent or plan.data):
            raise SagkitError("The run already holds its rows. Leave out --unlabelled, or also give --data.")
        asked = None if recipe is None else steps
        on_main_process(
            lambda: check_resumable(folder, method, resolved, None if data is None else loaded(data), asked)
        )
    else:
        given = plan.data if data is None else data
        on_main_process(lambda: create_run(folder, method, resolved, loaded(given), steps, kind))
        announce_run(folder)

    with ExitStack() as stack:
        on_main_process(lambda: stack.enter_context(folder.locked()))
        if "scores" in folder.manifest().model_fields_set:
            note(f"{path} has already finished. {continuation_hint(folder)}".rstrip())
        else:
            try:
                trainer = kind(folder, resolved)
                trainer.fit()
                trainer.finish()
            except (KeyboardInterrupt, SystemExit):
                note(f"Stopped. To continue from the last checkpoint: {folder.resume_command()}")
                raise
            except RuntimeError as error:
                if not should_reduce_batch_size(error):
                    raise
                raise SagkitError(
                    f"Memory ran out: {reason(error)}. The last checkpoint is whole. Free the device, or move to a "
                    f"larger one, and continue: {folder.resume_command()}"
                ) from None
        on_main_process(folder.remove_checkpoints)
    return Run(path)
