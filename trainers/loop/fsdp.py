"""FSDP: each process trains a shard of the weights, with its gradients and its optimizer state.

A sharded copy of the model trains, while the model itself waits on the CPU. It gets the weights back for drafting.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from torch import Tensor, distributed, nn

from sagkit.core.errors import SagkitError
from sagkit.core.processes import all_reduce_sum, rank_and_world_size
from sagkit.engine.families import set_fast_path
from sagkit.engine.forward import ForwardConfig
from sagkit.models.adapters import load_trained_weights, trained_weights
from sagkit.models.batches import Example
from sagkit.models.device import TrainingPrecision, attention_kernels, autocast, compute_dtype, get_device
from sagkit.trainers.loop.gradients import Trainable, enable_checkpointing, seed_step
from sagkit.trainers.setup.settings import StageSettings


def uses_fsdp() -> bool:
    """Return whether several processes were started by `accelerate launch --use_fsdp`."""
    return bool(parse_flag_from_env("ACCELERATE_USE_FSDP")) and rank_and_world_size()[1] > 1


def _shard(model: nn.Module, device: torch.device) -> None:
    """Shard each transformer layer as one FSDP unit, and the rest of the model as another."""
    from torch.distributed.fsdp import fully_shard

    mesh = distributed.device_mesh.init_device_mesh(device.type, (rank_and_world_size()[1],))
    names = {name for module in model.modules() for name in getattr(module, "_no_split_modules", None) or ()}
    for module in list(model.modules()):
        if hasattr(module, "config"):
            set_fast_path(module, False)  # FSDP gathers a layer's weights in its `forward`.
        if type(module).__name__ in names:
            fully_shard(module, mesh=mesh)
    fully_shard(model, mesh=mesh)


class ShardedGradients:
    """`Gradients` under FSDP. All processes must make the same passes, so micro-batches never shrink."""

    def __init__(self, trainable: Trainable, settings: StageSettings, precision: TrainingPrecision) -> None:
        self._unsharded, self._settings, self._device = trainable.model.to("cpu"), settings, get_device()
        self._trainable = copy.copy(trainable)
        vars(self._trainable)["model"] = self.model = copy.deepcopy(self._unsharded).train()
        if settings.gradient_checkpointing and not enable_checkpointing(self.model):
            raise SagkitError("This model has no gradient checkpointing. Lower its micro_batch_size instead.")
        _shard(self.model, self._device)
        self._unsharded.to(self._device)
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self._config = ForwardConfig(compute_dtype(precision, self._device), True)
        self._rows_per_process = math.ceil(settings.batch_size / rank_and_world_size()[1])
        self.micro_batch_size = min(settings.micro_batch_size or self._rows_per_process, self._rows_per_process)

    @contextmanager
    def epoch(self, examples: Sequence[Example]) -> Iterator[None]:
        self._filler = min(examples, key=lambda example: len(example.inputs))
        self._unsharded.to("cpu")
        yield
        self.model.zero_grad()
        self.gather()

    def gather(self) -> None:
        """Copy the trained shards into the unsharded model, one tensor at a time."""
        with torch.no_grad():
            for whole, shard in zip(self._unsharded.parameters(), self.model.parameters(), strict=True):
                whole.copy_(_full(shard))
        self._unsharded.to(self._device)

    @attention_kernels()
    def compute(self, shard: Sequence[Example], labels: int, seed: int) -> tuple[float, float]:
        seed_step(seed, self._device)
        self.model.zero_grad()
        total = torch.zeros((), device=self._device)
        for start in range(0, self._rows_per_process, self.micro_batch_size):
            rows = shard[start : start + self.micro_batch_size]
            tensors = [tensor.to(self._device) for tensor in self._trainable.tensors(rows or [self._filler])]
            with autocast(self._device, self._config.dtype):
                loss = self._trainable.loss(self._config, *tensors) * bool(rows)
            (loss * rank_and_world_size()[1] / labels).backward()  # type: ignore[no-untyped-call]  # FSDP averages.
            total += loss.detach()
        all_reduce_sum(total)
        return total.item(), _full(nn.utils.clip_grad_norm_(self.parameters, self._settings.max_grad_norm)).item()

    def release(self) -> None:
        self.model.zero_grad()

    def stateful(self, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
        return {"model": _FullWeights(self), "optimizer": _FullOptimizerState(optimizer)}


def _full(tensor: Any) -> Tensor:
    whole: Tensor = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    return whole.detach().cpu()


def _shard_like(whole: Tensor, shard: Any) -> Tensor:
    from torch.distributed.tensor import distribute_tensor

    if not hasattr(shard, "placements"):
        return whole
    return distribute_tensor(whole, shard.device_mesh, shard.placements, src_data_rank=None)


class _FullWeights:
    """Checkpoints unsharded weights, as without FSDP. Every process must call its methods."""

    def __init__(self, gradients: ShardedGradients) -> None:
        self._gradients = gradients

    def state_dict(self) -> dict[str, Tensor]:
        return {name: _full(tensor) for name, tensor in trained_weights(self._gradients.model).items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        model = self._gradients.model
        load_trained_weights(
            model, {name: _shard_like(state[name], shard) for name, shard in trained_weights(model).items()}
        )
        self._gradients.gather()


class _FullOptimizerState:
    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer

    def state_dict(self) -> dict[str, Any]:
        state = self._optimizer.state_dict()
        return state | {
            "state": {at: {key: _full(entry[key]) for key in entry} for at, entry in state["state"].items()}
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        shards = [shard for group in self._optimizer.param_groups for shard in group["params"]]
        moments = {
            at: {key: value if key == "step" else _shard_like(value, shards[at]) for key, value in entry.items()}
            for at, entry in state["state"].items()
        }
        self._optimizer.load_state_dict(state | {"state": moments})
