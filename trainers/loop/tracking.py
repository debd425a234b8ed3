"""Logging to TensorBoard and Weights & Biases, through accelerate's trackers."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from sagkit.core.errors import SagkitError
from sagkit.core.processes import rank_and_world_size
from sagkit.core.settings import flatten
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.setup.settings import RunSettings


def check_trackers(names: Sequence[str]) -> None:
    for name in names:
        if find_spec(name) is None:
            raise SagkitError(f"The tracker {name} is not installed. Run `pip install {name}`, or --set trackers=none.")


def _tracker(name: str, folder: RunFolder, settings: RunSettings) -> Any:
    from accelerate import tracking

    if name == "tensorboard":
        tracker = tracking.TensorBoardTracker("tensorboard", folder.logs)
    else:
        # The id lets a resumed run go on where it was. It is kept apart from the manifest, which may be published.
        id_file = folder.logs / "wandb-id"
        if not (id_file.is_file() and id_file.read_text("utf-8")):
            id_file.write_text(uuid4().hex, "utf-8")
        options = {"id": id_file.read_text("utf-8"), "name": folder.path.resolve().name, "dir": folder.logs}
        tracker = tracking.WandBTracker(os.environ.get("WANDB_PROJECT", "sagkit"), resume="allow", **options)
    tracker.start()
    values = flatten(settings.model_dump(mode="json")) | {"method": folder.manifest().method}
    tracker.store_init_configuration({key: value if _is_number(value) else str(value) for key, value in values.items()})
    return tracker


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


class Trackers:
    """Logs metrics as `<stage>/<name>`, with steps counted across all stages. Only the first process logs."""

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        self._folder, self._all = folder, []
        if settings.trackers and rank_and_world_size()[0] == 0:
            folder.logs.mkdir(exist_ok=True)
            self._all = [_tracker(name, folder, settings) for name in dict.fromkeys(settings.trackers)]

    def log(self, entry: HistoryEntry, **more: float | None) -> None:
        if not self._all:
            return
        before = sum({old.stage: old.step for old in self._folder.history() if old.stage != entry.stage}.values())
        figures = entry.model_dump(exclude_unset=True, exclude={"step", "epoch"}) | more
        numbers = {f"{entry.stage}/{key}": value for key, value in figures.items() if _is_number(value)}
        for tracker in self._all:
            for step, loss in entry.curve:
                tracker.log({f"{entry.stage}/recent_loss": loss}, step=before + step)
            tracker.log(numbers, step=before + entry.step)

    def finish(self) -> None:
        for tracker in self._all:
            tracker.finish()
