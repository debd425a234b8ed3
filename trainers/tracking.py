"""A run's history, also sent to accelerate's trackers."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from sagkit.core.errors import SagkitError
from sagkit.core.processes import rank_and_world_size
from sagkit.core.settings import flatten
from sagkit.runs.folder import RunFolder
from sagkit.trainers.settings import RunSettings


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
        kept = folder.logs / "wandb-id"
        if not (kept.is_file() and kept.read_text("utf-8")):
            kept.write_text(uuid4().hex, "utf-8")
        own = {"id": kept.read_text("utf-8"), "name": folder.path.resolve().name, "dir": folder.logs}
        tracker = tracking.WandBTracker(os.environ.get("WANDB_PROJECT", "sagkit"), resume="allow", **own)
    tracker.start()
    values = flatten(settings.model_dump(mode="json")) | {"method": folder.manifest()["method"]}
    tracker.store_init_configuration({key: value if _is_number(value) else str(value) for key, value in values.items()})
    return tracker


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


class Trackers:
    """Figures go under `<stage>/<name>`, by the steps of all stages so far. Only the first process logs."""

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        self._folder, self._all = folder, []
        if settings.trackers and rank_and_world_size()[0] == 0:
            folder.logs.mkdir(exist_ok=True)
            self._all = [_tracker(name, folder, settings) for name in dict.fromkeys(settings.trackers)]

    def log(self, stage: str, figures: Mapping[str, Any]) -> None:
        if not self._all:
            return
        steps = {line["stage"]: line.get("step", 0) for line in self._folder.history() if line["stage"] != stage}
        before = sum(steps.values())
        numbers = {f"{stage}/{key}": value for key, value in figures.items() if _is_number(value) and key != "step"}
        for tracker in self._all:
            for step, loss in figures.get("curve", ()):
                tracker.log({f"{stage}/recent_loss": loss}, step=before + step)
            tracker.log(numbers, step=before + figures.get("step", 0))

    def finish(self) -> None:
        for tracker in self._all:
            tracker.finish()
