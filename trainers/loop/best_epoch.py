"""Best-checkpoint selection on validation, and early stopping."""

import math
from functools import partial
from pathlib import Path

from torch import nn

from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.models.adapters import load_trained_weights, trained_weights
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.loop.checkpoints import read_checkpoint_state, save_checkpoint
from sagkit.trainers.setup.settings import SelectionSettings

_NONE_YET = (-math.inf, 0, 0)


class BestEpoch:
    """Tracks the best epoch by `metric`, then validation loss, then recency. It is saved at `path` for resuming."""

    def __init__(self, model: nn.Module, path: Path, metric: str, settings: SelectionSettings) -> None:
        self._model, self._path, self._metric, self._settings = model, path, metric, settings
        self._best: tuple[float, float, int] = tuple((read_checkpoint_state(path) or {}).get("rank", _NONE_YET))

    def offer(self, entry: HistoryEntry, *, is_last: bool) -> None:
        score, loss = getattr(entry, f"validation_{self._metric}"), entry.validation_loss or 0
        if score is None or not (self._settings.keep_best or self._settings.patience):
            return
        if (rank := (-score if self._metric == "loss" else score, -loss, entry.epoch)) < self._best:
            return
        self._best = rank
        is_saved = self._settings.keep_best and not is_last
        weights = trained_weights(self._model) if is_saved else {}
        on_main_process(partial(save_checkpoint, self._path, {"rank": rank, "weights": weights}))

    def has_stalled(self, epoch: int) -> bool:
        patience = self._settings.patience
        if stalls := bool(patience and self._best[0] > -math.inf and epoch - self._best[2] >= patience):
            note(f"Stopping early: validation has not improved for {patience} epoch(s).")
        return stalls

    def restore(self, last: int) -> int:
        """Load the best weights into the model, and return their epoch."""
        state = read_checkpoint_state(self._path) or {}
        if not state.get("weights"):
            return last
        load_trained_weights(self._model, state["weights"])
        score, _, epoch = self._best
        note(f"Keeping epoch {epoch}, whose validation {self._metric.replace('_', ' ')} is the best: {abs(score):.3g}.")
        return epoch
