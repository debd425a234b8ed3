"""Gradient accumulation over micro-batches and processes, with clipping and recovery from running out of memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor, nn

from sagkit.core.errors import SagkitError
from sagkit.core.processes import all_processes_agree, all_reduce_sum, rank_and_world_size
from sagkit.core.progress import note
from sagkit.engine.cuda_graphs import CudaGraphs, uses_cuda_graphs
from sagkit.engine.forward import ForwardConfig
from sagkit.models.batches import Example, batches_by_length, round_up
from sagkit.models.checkpoint import is_causal
from sagkit.models.device import TrainingPrecision, attention_kernels, autocast, compute_dtype
from sagkit.models.limits import INPUT_TOKENS
from sagkit.trainers.setup.settings import StageSettings

_BLOCK = 1024
# On a CPU, running out of memory kills the process and cannot be caught. So each pass has a fixed budget.
_CPU_ACTIVATION_BYTES, _BYTES_A_STATE = 3 * 2**29, 64
# An encoder-decoder's attention may hold a score for each pair of tokens. This is 32 rows of 512, or 2 of 2,048.
_CPU_TOKEN_PAIRS = 2**23


class Trainable(Protocol):
    """The interface that the training loop needs from a generator, a reviewer or a retriever."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def has_fast_path(self) -> bool:
        """Whether `loss` runs sagkit's forward pass, and not transformers'."""

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        """Return the arguments of `loss`, on the CPU."""

    @property
    def loss(self) -> Callable[..., Tensor]:
        """Takes a `ForwardConfig` and the tensors, and gives the sum over their labels."""


def enable_checkpointing(network: nn.Module) -> bool:
    """Turn on transformers' own gradient checkpointing, if the model has it."""
    modules: list[Any] = list(network.modules())
    models = [module for module in modules if hasattr(module, "supports_gradient_checkpointing")]
    if not (models and models[0].supports_gradient_checkpointing):
        return False
    for model in models:
        if model.supports_gradient_checkpointing:
            # Later releases of transformers have the first name, and warn of the second.
            enable = getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable
            enable({"use_reentrant": False})
    return True


def seed_step(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def _cpu_token_budget(network: nn.Module) -> int | None:
    """Return the most tokens in one CPU pass of a decoder-only model, or None for any other model."""
    config: Any = next((module.config for module in network.modules() if hasattr(module, "config")), None)
    if config is None or not is_causal(config):
        return None
    return int(_CPU_ACTIVATION_BYTES / (_BYTES_A_STATE * config.hidden_size * config.num_hidden_layers))


class Gradients:
    """Computes a batch's gradients into one flat buffer, so one call clears, all-reduces or clips them all.

    `micro_batch_size` is the most rows in one pass. It falls when memory runs out, in all processes alike.
    """

    def __init__(self, name: str, trainable: Trainable, settings: StageSettings, precision: TrainingPrecision) -> None:
        self._name, self._trainable, self._settings = name, trainable, settings
        self.parameters = [parameter for parameter in trainable.model.parameters() if parameter.requires_grad]
        self._device = self.parameters[0].device
        self._config = ForwardConfig(compute_dtype(precision, self._device), True)
        self._rows_per_process = math.ceil(settings.batch_size / rank_and_world_size()[1])
        self.micro_batch_size = min(settings.micro_batch_size or self._rows_per_process, self._rows_per_process)
        *starts, end = accumulate((round_up(parameter.numel(), _BLOCK) for parameter in self.parameters), initial=0)
        self._flat = torch.zeros(end + 2, device=self._device)
        self._blocks, self._loss, self._overflows = self._flat[:-2].view(-1, _BLOCK), self._flat[-2], self._flat[-1]
        for parameter, start in zip(self.parameters, starts, strict=True):
            parameter.grad = self._flat[start : start + parameter.numel()].view_as(parameter)
        self._graphs = CudaGraphs() if uses_cuda_graphs(self._device) and trainable.has_fast_path else None
        self._replays: dict[tuple[torch.Size, ...], tuple[list[Tensor], Callable[[], None]]] = {}
        self._tried = (0, 0)
        self._token_budget = _cpu_token_budget(trainable.model) if self._device.type == "cpu" else None
        self._splits_long_rows = self._device.type == "cpu" and name in ("generator", "reviewer")
        if settings.gradient_checkpointing and not self._enable_checkpointing():
            raise SagkitError(f"This {self._name} has no gradient checkpointing. Lower its micro_batch_size instead.")

    def _enable_checkpointing(self) -> bool:
        """Turn on gradient checkpointing, if the model has it."""
        if not (self._trainable.has_fast_path or enable_checkpointing(self._trainable.model)):
            return False
        self._config, self._graphs = replace(self._config, gradient_checkpointing=True), None
        return True

    def release(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @attention_kernels()
    def _backward(self, tensors: Sequence[Tensor]) -> None:
        with autocast(self._device, self._config.dtype):
            loss = self._trainable.loss(self._config, *tensors)
        loss.backward()  # type: ignore[no-untyped-call]
        self._loss += loss.detach()

    def _add(self, examples: Sequence[Example]) -> None:
        tensors = self._trainable.tensors(examples)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._replays:
            placed = [tensor.to(self._device) for tensor in tensors]
            work = partial(self._backward, placed)
            if self._graphs is None:
                return work()
            if not self._graphs.warm:
                self._graphs.warm_up(work)
                return clear_device_cache()  # type: ignore[no-any-return]
            self._replays[shapes] = placed, self._graphs.capture(work)
        placed, replay = self._replays[shapes]
        for place, tensor in zip(placed, tensors, strict=True):
            place.copy_(tensor, non_blocking=True)
        return replay()

    def _passes(self, shard: Sequence[Example]) -> Iterator[Sequence[Example]]:
        for start in range(0, len(shard), self.micro_batch_size):
            rows = shard[start : start + self.micro_batch_size]
            pairs = [max(len(row.inputs), len(row.labels)) ** 2 for row in rows]
            if self._token_budget is not None:
                parts = batches_by_length([row.length for row in rows], self._token_budget)
            elif self._splits_long_rows and max(pairs) > INPUT_TOKENS**2 and len(rows) * max(pairs) > _CPU_TOKEN_PAIRS:
                parts = batches_by_length(pairs, _CPU_TOKEN_PAIRS)
            else:
                parts = iter([list(range(len(rows)))])
            yield from ([rows[at] for at in part] for part in parts)

    def _accumulate(self, shard: Sequence[Example], seed: int, reserved: int = 0) -> bool:
        """Sum the gradients of `shard` with `reserved` extra floats allocated. Return False if memory ran out."""
        seed_step(seed, self._device)
        self._flat.zero_()
        try:
            _held = self._flat.new_empty(reserved)
            for rows in self._passes(shard):
                self._add(rows)
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
            return False
        return True

    def _reduce_memory(self) -> None:
        """After running out of memory, apply the remedy that costs the least speed."""
        if self._graphs is not None:
            note("CUDA graphs take too much memory here, so training goes on without them.")
            self._graphs, self._replays = None, {}
        elif self.micro_batch_size > 1:
            self.micro_batch_size = math.ceil(self.micro_batch_size / 2)
            note(f"The {self._name}'s batch does not fit. Trying micro-batches of {self.micro_batch_size}.")
        elif not self._config.gradient_checkpointing and self._enable_checkpointing():
            note(f"A single row does not fit, so the {self._name} trains with gradient checkpointing.")
        else:
            raise SagkitError(
                f"The {self._name} ran out of memory on a single row. Free the device and --resume, or start a new "
                "run with a lower model.max_input_tokens or model.max_output_tokens, or with lora.rank."
            )
        clear_device_cache(garbage_collection=True)

    def probe_largest_batch(self, examples: Sequence[Example], reserved: int) -> None:
        """Lower `micro_batch_size` until the largest batch that `examples` can make fits beside `reserved` floats.

        It skips a CPU, where the system overcommits memory and then kills the process.
        """
        pair = [max(examples, key=lambda row: len(row.inputs)), max(examples, key=lambda row: len(row.labels))]
        widths = len(pair[0].inputs), len(pair[1].labels)
        if self._device.type == "cpu" or (widths[0] <= self._tried[0] and widths[1] <= self._tried[1]):
            return
        self._tried = widths
        while not all_processes_agree(
            lambda: self._accumulate((pair * self._rows_per_process)[: max(self.micro_batch_size, 2)], 0, reserved)
        ):
            self._reduce_memory()

    def compute(self, shard: Sequence[Example], labels: int, seed: int) -> tuple[float, float]:
        """Set the gradients from this process's `shard` of a batch that has `labels` in all.

        Returns the batch's summed loss, and the gradient's norm before clipping.
        """
        while True:
            if not (fits := self._accumulate(shard, seed)):
                self._overflows.fill_(1)  # The flag rides on the gradients' all-reduce, and needs no collective.
            all_reduce_sum(self._flat)
            # The norm is taken by blocks, since one fp32 sum of so many squares loses precision.
            norm = self._blocks.norm(dim=1).norm() / labels
            self._blocks *= (self._settings.max_grad_norm / (norm + 1e-6)).clamp(max=1) / labels
            loss, size, overflows = torch.stack([self._loss, norm, self._overflows]).tolist()
            if fits and not overflows:
                return loss, size
            self._reduce_memory()
