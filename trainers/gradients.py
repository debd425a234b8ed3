"""The gradient of one batch: summed over micro-batches and processes, averaged over labels, and clipped."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor, nn

from sagkit.errors import SagkitError
from sagkit.models.batches import Example, rounded_up
from sagkit.models.device import Precision, autocast, dtype_of
from sagkit.models.graphs import Graphs, uses_graphs
from sagkit.models.transformer import Pass
from sagkit.processes import add_up
from sagkit.progress import note
from sagkit.trainers.settings import StageSettings

_BLOCK = 1024


class Learner(Protocol):
    @property
    def model(self) -> nn.Module: ...

    @property
    def is_known(self) -> bool:
        """Whether `loss` runs sagkit's forward pass, and not the model's own."""

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        """The arguments of `loss`, on the CPU."""

    @property
    def loss(self) -> Callable[..., Tensor]:
        """Takes a `Pass` and the tensors, and gives the sum over their labels."""


class Gradients:
    """All gradients are views of one tensor, so a single call clears, exchanges, measures or scales them."""

    def __init__(self, name: str, learner: Learner, settings: StageSettings, precision: Precision) -> None:
        self._name, self._learner, self._settings = name, learner, settings
        self.parameters = [parameter for parameter in learner.model.parameters() if parameter.requires_grad]
        self._device = self.parameters[0].device
        self._way = Pass(dtype_of(precision, self._device), True, settings.gradient_checkpointing)
        *starts, end = accumulate((rounded_up(parameter.numel(), _BLOCK) for parameter in self.parameters), initial=0)
        self._all = torch.zeros(end + 1, device=self._device)
        self._blocks, self._loss = self._all[:-1].view(-1, _BLOCK), self._all[-1]
        for parameter, start in zip(self.parameters, starts, strict=True):
            parameter.grad = self._all[start : start + parameter.numel()].view_as(parameter)
        if settings.gradient_checkpointing and not learner.is_known:
            self._recompute_by_transformers()
        replays = uses_graphs(self._device) and learner.is_known and not settings.gradient_checkpointing
        self._graphs = Graphs() if replays else None
        self._replays: dict[tuple[torch.Size, ...], tuple[list[Tensor], Callable[[], None]]] = {}

    def _recompute_by_transformers(self) -> None:
        models: list[Any] = [
            one for one in self._learner.model.modules() if hasattr(one, "activation_checkpointing_enable")
        ]
        if not (models and models[0].supports_gradient_checkpointing):
            raise SagkitError(f"This {self._name} has no gradient checkpointing. Lower its micro_batch_size instead.")
        for model in models:
            if model.supports_gradient_checkpointing:
                model.activation_checkpointing_enable({"use_reentrant": False})

    def release(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def _backward(self, tensors: Sequence[Tensor]) -> None:
        with autocast(self._device, self._way.dtype):
            loss = self._learner.loss(self._way, *tensors)
        loss.backward()  # type: ignore[no-untyped-call]
        self._loss += loss.detach()

    def _add(self, examples: Sequence[Example]) -> None:
        tensors = self._learner.tensors(examples)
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

    def _fits(self, share: Sequence[Example], seed: int) -> bool:
        torch.default_generator.manual_seed(seed)
        if self._device.type != "cpu":
            torch.get_device_module(self._device).manual_seed(seed)
        self._all.zero_()
        size = self._settings.micro_batch_size or self._settings.batch_size
        try:
            for start in range(0, len(share), size):
                self._add(share[start : start + size])
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
            return False
        return True

    def compute(self, share: Sequence[Example], labels: int, seed: int) -> tuple[float, float]:
        """Set the gradients from this process's `share` of a batch that has `labels` in all.

        Returns the batch's summed loss, and the gradient's norm before clipping.
        """
        while not self._fits(share, seed):
            if self._graphs is None:
                raise SagkitError(
                    f"The {self._name} ran out of memory. Resume with --set {self._name}.gradient_checkpointing=true, "
                    f"or start a new run with a lower {self._name}.micro_batch_size."
                )
            note("CUDA graphs take too much memory here, so training goes on without them.")
            self._graphs, self._replays = None, {}
            clear_device_cache(garbage_collection=True)
        add_up(self._all)
        # By blocks, since one fp32 sum of so many squares loses digits.
        norm = self._blocks.norm(dim=1).norm() / labels
        self._blocks *= (self._settings.max_grad_norm / (norm + 1e-6)).clamp(max=1) / labels
        loss, size = torch.stack([self._loss, norm]).tolist()
        return loss, size
