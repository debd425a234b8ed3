"""A training stage's checkpoint: one file that is replaced atomically, so a kill always leaves a whole one."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sagkit.core.errors import SagkitError, reason
from sagkit.core.storage import new_file
from sagkit.models.adapters import load_trained_weights, trained_weights


class TrainedWeights(NamedTuple):
    """Checkpoints only a model's trainable weights. The frozen ones are reloaded from the initial model."""

    model: nn.Module

    def state_dict(self) -> dict[str, Tensor]:
        return trained_weights(self.model)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        load_trained_weights(self.model, state)


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    with new_file(path) as partial:
        try:
            torch.save(state, partial)
        except RuntimeError as error:  # torch's writer reports a full disk in this way.
            raise SagkitError(f"Cannot write {path}: {reason(error)}. Free some space, then --resume.") from None


def read_checkpoint_state(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, UnpicklingError, EOFError, OSError) as error:
        raise SagkitError(f"{path} is damaged: {reason(error)}. Delete it to start that stage again.") from None
    return state
