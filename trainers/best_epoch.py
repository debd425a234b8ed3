"""Keeping the epoch whose drafts pass the most validation tests."""

from functools import partial
from pathlib import Path

from torch import nn

from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.checkpoints import read_checkpoint_state, save_checkpoint


class BestEpoch:
    """The later epoch wins a tie. With no tests that is the last, and nothing is written."""

    def __init__(self, model: nn.Module, path: Path) -> None:
        self._model, self._path = model, path
        self._rate: float = (read_checkpoint_state(path) or {"rate": -1})["rate"]

    def offer(self, entry: HistoryEntry, *, is_last: bool) -> None:
        if (rate := entry.validation_pass_rate) is None or rate < self._rate:
            return
        self._rate = rate
        if is_last:
            on_main_process(partial(self._path.unlink, missing_ok=True))
        else:
            weights = {name: one.detach() for name, one in self._model.named_parameters() if one.requires_grad}
            on_main_process(
                partial(save_checkpoint, self._path, {"rate": rate, "epoch": entry.epoch, "weights": weights})
            )

    def restore(self) -> None:
        if state := read_checkpoint_state(self._path):
            self._model.load_state_dict(state["weights"], strict=False)
            note(f"Keeping epoch {state['epoch']}, which passes the most validation rows: {state['rate']:.1f}%.")
