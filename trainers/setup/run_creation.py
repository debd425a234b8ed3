"""Creating a run folder, and checking that an existing one can be resumed."""

import platform
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq
import torch
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.processes import rank_and_world_size
from sagkit.core.progress import note
from sagkit.core.records import Json
from sagkit.core.settings import flatten, with_overrides
from sagkit.core.storage import new_folder
from sagkit.data.dataset_folder import save_data
from sagkit.data.overlap.split_comparison import warn_of_leaks
from sagkit.data.schema.record import protocol_for, record_of, with_record
from sagkit.data.schema.rows import DRAFT_COLUMNS, fingerprint, with_columns
from sagkit.data.splits import with_validation
from sagkit.data.training_rows import usable_rows
from sagkit.metrics.protocols import check_protocol
from sagkit.models.device import compute_dtype, get_device
from sagkit.models.factory import SCRATCH
from sagkit.runs.manifest import DataSummary, ModelName, RunManifest
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.setup.lineage import inheritance
from sagkit.trainers.setup.settings import RunSettings, checked_settings, legacy_defaults
from sagkit.trainers.stages.base_trainer import BaseTrainer
from sagkit.trainers.stages.generator import Trainer
from sagkit.trainers.stages.given_drafts import given_drafts
from sagkit.trainers.stages.unlabelled import decontaminated
from sagkit.transforms.pipeline import Pipeline

# These change how a run is kept or how much memory it takes, and not its result.
_MAY_CHANGE_ON_RESUME = (
    "checkpoint_minutes",
    "trackers",
    "generator.gradient_checkpointing",
    "reviewer.gradient_checkpointing",
    "retriever.gradient_checkpointing",
)
_REASONS = {"no_answer": "have no answer", "repeats_test": "repeat a test row"}


def _public_name(name: str) -> ModelName:
    if (folder := Path(name).expanduser()).exists():
        return ModelName(name=folder.resolve().name, hub=False)
    return ModelName(name=name, hub=name != SCRATCH)


def _environment(settings: RunSettings) -> dict[str, str | int | None]:
    device = get_device()
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "processor": torch.cpu.get_capabilities().get("cpu_name"),
        "precision": "bf16" if compute_dtype(settings.precision, device) == torch.bfloat16 else "fp32",
        "processes": rank_and_world_size()[1],
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        **{package: version(package) for package in ("sagkit", "torch", "transformers", "accelerate")},
    }


def _recorded(steps: Pipeline) -> list[Json]:
    return [{"mode": transform.name, **transform.recorded_settings()} for transform in steps.transforms]


def _prepared(data: DatasetDict, steps: Pipeline) -> DatasetDict:
    """Hold out validation and then apply the steps, so that they can keep its rows out of train."""
    data = with_validation(DatasetDict({split: with_columns(rows, {}, DRAFT_COLUMNS) for split, rows in data.items()}))
    if any("draft" in transform.adds for transform in steps.transforms):
        raise SagkitError("A recipe's steps cannot make drafts, since each method makes its own. Remove that step.")
    return steps(data)


def create_run(
    folder: RunFolder,
    method: str,
    settings: RunSettings,
    data: DatasetDict,
    steps: Pipeline,
    kind: type[BaseTrainer],
    vocabulary_rows: Dataset | None = None,
) -> None:
    """Store all that training needs, so that resuming depends on no outside file. Bad input leaves no folder.

    A model that takes its vocabulary or limits from the data takes them from `vocabulary_rows`, or else from train.
    """
    if "train" not in data:
        raise SagkitError(f"The data has no train split, only {list(data)}. Add a file with train in its name.")
    record, digest, environment = record_of(data), fingerprint(data), _environment(settings)
    check_protocol(record["protocol"])
    whole = data["train"]
    data, left_out = usable_rows(data, keep_repeats=settings.keep_test_repeats, keep_unanswered=kind.reads_unanswered)
    for reason, count in left_out.items():
        note(f"{count:,} of {len(whole):,} training rows {_REASONS[reason]}, and are left out.")
    given = whole if "draft" in whole.column_names and settings.given_drafts else None
    if given and not (kind.reads_drafts(settings) and issubclass(kind, Trainer)):
        note(f"The data's drafts are not used, since {method} reads none. rag, sag and isagwr do.")
        given = None
    data = _prepared(with_record(data, {"protocol": protocol_for(record)}), steps)
    data = decontaminated(data, left_out) if kind.reads_unanswered else data
    drafts, leaks = given and given_drafts(given, data, had_repeats="repeats_test" in left_out), warn_of_leaks(data)
    sizes = {split: len(rows) for split, rows in data.items()}

    with new_folder(folder.path) as partial:
        new = RunFolder(partial)
        parameters = kind.save_initial_models(new, settings, vocabulary_rows or data["train"])
        too_long = kind.rows_too_long(new, settings, data["train"])
        save_data(data, new.data)
        inherited = inheritance(settings.model.name, _public_name(settings.model.name), data)
        inherited.save_rows(new)
        if drafts:
            pq.write_table(drafts, new.given_drafts)
        manifest = RunManifest(
            method=method,
            settings=settings.model_dump(mode="json"),
            base_model=inherited.base_model,
            base_reviewer=_public_name(settings.reviewer.model) if settings.reviewer.model else None,
            base_retriever=_public_name(settings.retriever.name) if new.retriever.exists() else None,
            parameters=parameters,
            data=DataSummary(
                name=record["name"],
                fingerprint=digest,
                steps=_recorded(steps),
                splits=sizes,
                overlap=leaks,
                left_out=left_out,
                too_long=too_long,
            ),
            environment=environment,
        )
        if inherited.lineage:
            manifest.lineage = inherited.lineage
        new.save_manifest(manifest)


def announce_run(folder: RunFolder) -> None:
    manifest = folder.manifest()
    if folder.data_record().get("synthetic"):
        note("The demo data is synthetic: templates that sagkit fills in. Its scores say nothing about real code.")
    note(
        f"Training {manifest.method} in {folder.path}: {manifest.settings['model']['name']} "
        f"({manifest.parameters / 1e6:.1f}M parameters) on {manifest.environment['device']} in "
        f"{manifest.environment['precision']}; "
        f"{', '.join(f'{count:,} {split}' for split, count in manifest.data.splits.items())} rows."
    )


def continuation_hint(folder: RunFolder) -> str:
    """Return a hint on how to train a finished run further, or "" if it cannot be."""
    manifest, command = folder.manifest(), folder.continue_command()
    if "scores" not in manifest.model_fields_set or manifest.method == "retriever":
        return ""
    return f"To train it further: `{command} --set generator.epochs=N`, with --data if you have new rows."


def check_resumable(
    folder: RunFolder, method: str, settings: RunSettings, data: DatasetDict | None, steps: Pipeline | None
) -> None:
    """Refuse to continue a run with another method, other settings or other data."""
    manifest = folder.manifest()
    stored = checked_settings(type(settings), with_overrides(manifest.settings, legacy_defaults(manifest.settings)))
    before = flatten(stored.model_dump(mode="json")) | {"the method": manifest.method}
    now = flatten(settings.model_dump(mode="json")) | {"the method": method}
    changes = [
        f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in now | before
        if before.get(key) != now.get(key) and key not in _MAY_CHANGE_ON_RESUME
    ]
    if data is not None and fingerprint(data) != manifest.data.fingerprint:
        changes.append("the data has changed")
    if steps is not None and _recorded(steps) != manifest.data.steps:
        changes.append(f"the steps were {manifest.data.steps} and are now {_recorded(steps)}")
    if changes:
        raise SagkitError(
            f"Cannot resume {folder.path}: {'; '.join(changes)}. To continue it as it began, run "
            f"`{folder.resume_command()}`; for a new run, choose another -o. {continuation_hint(folder)}".rstrip()
        )
