"""Making a new run folder, or checking that an old one may be continued."""

import platform
from importlib.metadata import version
from typing import Any

import torch
from datasets import DatasetDict

from sagkit.data.folder import save_data
from sagkit.data.record import record_of
from sagkit.data.rows import DRAFT_COLUMNS, fingerprint, with_columns
from sagkit.data.splits import with_validation
from sagkit.errors import SagkitError
from sagkit.metrics.protocols import check_protocol
from sagkit.models.device import best_device
from sagkit.models.loading import build_generator
from sagkit.models.reviewer import Reviewer
from sagkit.processes import rank_and_count
from sagkit.progress import note
from sagkit.runs.folder import RunFolder
from sagkit.settings import flatten
from sagkit.storage import new_folder, write_manifest
from sagkit.trainers.loop import uses_bf16
from sagkit.trainers.settings import RunSettings

# These change how a run is kept, and not its result.
_FREE_ON_RESUME = ("checkpoint_minutes",)


def _environment(settings: RunSettings) -> dict[str, Any]:
    device = best_device()
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": "bf16" if uses_bf16(settings, device) else "fp32",
        "processes": rank_and_count()[1],
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        **{package: version(package) for package in ("sagkit", "torch", "transformers", "accelerate")},
    }


def create_run(folder: RunFolder, method: str, settings: RunSettings, data: DatasetDict, *, reviews: bool) -> None:
    """Store all that training needs, so that resuming depends on no outside file. Bad input leaves no folder."""
    if "train" not in data:
        raise SagkitError(f"The data has no train split, only {list(data)}. Add a file with train in its name.")
    record, digest, environment = record_of(data), fingerprint(data), _environment(settings)
    check_protocol(record["protocol"])
    if record.get("synthetic"):
        note("The demo data is synthetic: templates that sagkit fills in. Its scores say nothing about real code.")
    if any("draft" in rows.column_names for rows in data.values()):
        note("The data's own drafts are not used: each method makes the drafts that it will have at inference.")
    data = DatasetDict({split: with_columns(rows, {}, drop=DRAFT_COLUMNS) for split, rows in data.items()})
    data = with_validation(data)
    sizes = {split: len(rows) for split, rows in data.items()}

    generator = build_generator(settings.model, data["train"], settings.seed)
    with new_folder(folder.path) as partial:
        new = RunFolder(partial)
        if reviews and settings.reviewer.model is not None:
            torch.manual_seed(settings.seed)
            Reviewer.from_checkpoint(settings.reviewer.model, generator.max_input_tokens).save(new.initial_reviewer)
        generator.save(new.initial_generator)
        save_data(data, new.data)
        manifest = {
            "method": method,
            "settings": settings.model_dump(mode="json"),
            "data": {"name": record["name"], "fingerprint": digest, "splits": sizes},
            "environment": environment,
        }
        write_manifest(partial, "run", manifest)
    note(
        f"Training {method} in {folder.path}: {settings.model.name} ({generator.model.num_parameters() / 1e6:.1f}M "
        f"parameters) on {environment['device']} in {environment['precision']}; "
        f"{', '.join(f'{count:,} {split}' for split, count in sizes.items())} rows."
    )


def check_resumable(folder: RunFolder, method: str, settings: RunSettings, data: DatasetDict | None) -> None:
    """Refuse to continue a run with another method, other settings or other data."""
    manifest = folder.manifest()
    before = flatten(RunSettings.checked(manifest["settings"]).model_dump(mode="json")) | {
        "the method": manifest["method"]
    }
    now = flatten(settings.model_dump(mode="json")) | {"the method": method}
    changes = [
        f"{key} was {before[key]!r} and is now {value!r}"
        for key, value in now.items()
        if before[key] != value and key not in _FREE_ON_RESUME
    ]
    if data is not None and fingerprint(data) != manifest["data"]["fingerprint"]:
        changes.append("the data has changed")
    if changes:
        raise SagkitError(
            f"Cannot resume {folder.path}: {'; '.join(changes)}. To continue it as it began, run "
            f"`{folder.resume_command()}`; for a new run, choose another -o."
        )
