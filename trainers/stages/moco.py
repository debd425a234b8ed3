"""The MoCo loss of the ISAGWR paper's Appendix A: two-way contrastive, against queues from momentum encoders."""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor, nn

from sagkit.data.schema.rows import column
from sagkit.data.schema.text import source_key
from sagkit.engine.families import has_fast_path
from sagkit.engine.forward import ForwardConfig
from sagkit.models.batches import IGNORE_INDEX, Example, bucketed_width, padded
from sagkit.models.device import autocast, inference
from sagkit.retrieval.embedder import PROJECTION, Embedder
from sagkit.trainers.setup.settings import RetrieverSettings

_SIDES = ("source", "target")
_TEMPERATURE, _MIN_TEMPERATURE, _MAX_TEMPERATURE = 0.07, 0.01, 0.5
_EMPTY = -1


def _numbered(values: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


class _State(nn.Module):
    """The towers, their momentum copies, the temperature and the queues: all that a checkpoint holds."""

    def __init__(self, towers: nn.ModuleDict, size: int) -> None:
        super().__init__()
        self.towers, self.momentum = towers, copy.deepcopy(towers).requires_grad_(False)
        self.temperature = nn.Parameter(torch.tensor(_TEMPERATURE))
        self.queues = nn.Buffer(torch.zeros(len(_SIDES), size, PROJECTION))  # The newest first.
        self.rows = nn.Buffer(torch.full((size,), _EMPTY))


class MoCoLoss:
    """The MoCo loss as a `Trainable`. A batch is enqueued before its step, so each row's loss is independent.

    That keeps the result the same however a batch is shared among micro-batches and processes.
    """

    def __init__(self, embedder: Embedder, train: Dataset, settings: RetrieverSettings) -> None:
        self._settings, self._device = settings, next(embedder.towers.parameters()).device
        self.model = _State(embedder.towers, settings.queue_size).to(self._device)
        self.has_fast_path = has_fast_path(embedder.towers["source"].encoder)
        self._ids: list[Any] = [embedder.ids(column(train, side)) for side in _SIDES]
        # Rows that share a group, code or source are true matches, and so are not used as negatives.
        code = (" ".join(target.split()) for target in column(train, "target"))
        match_keys = column(train, "group"), code, map(source_key, column(train, "source"))
        self._match_keys = torch.tensor(list(map(_numbered, match_keys)), device=self._device).T  # (rows, 3)

    def examples(self) -> list[Example]:
        """Return one example per row. Its input is the code, for length grouping, and its label the row's index."""
        return [Example(ids, [row]) for row, ids in enumerate(self._ids[1])]

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        rows, device = [example.labels[0] for example in examples], self._device if self.has_fast_path else None
        sides = ([ids[row] for row in rows] for ids in self._ids)
        return [*(padded(side, IGNORE_INDEX, width=bucketed_width(side, device)) for side in sides), torch.tensor(rows)]

    def enqueue_hook(self, dtype: torch.dtype) -> Callable[[Sequence[Example]], None]:
        """Return a hook to run before each step, which updates the momentum encoders and enqueues the batch."""
        state, size = self.model, self._settings.micro_batch_size or self._settings.batch_size

        def enqueue(batch: Sequence[Example]) -> None:
            with inference(state.momentum), autocast(self._device, dtype):
                state.temperature.clamp_(_MIN_TEMPERATURE, _MAX_TEMPERATURE)
                for momentum, online in zip(state.momentum.parameters(), state.towers.parameters(), strict=True):
                    momentum.lerp_(online, 1 - self._settings.momentum)
                for start in range(0, len(batch), size):
                    *sides, rows = (tensor.to(self._device) for tensor in self.tensors(batch[start : start + size]))
                    new = [
                        state.momentum[side](ForwardConfig(dtype), ids) for side, ids in zip(_SIDES, sides, strict=True)
                    ]
                    state.queues.copy_(torch.cat([torch.stack(new), state.queues[:, : -len(rows)]], 1))
                    state.rows.copy_(torch.cat([rows, state.rows[: -len(rows)]]))

        return enqueue

    def loss(self, config: ForwardConfig, sources: Tensor, targets: Tensor, rows: Tensor) -> Tensor:
        """Equations 6 to 9, summed over rows."""
        state = self.model
        positives = (state.rows == rows[:, None]).int().argmax(1)  # Each row's newest place in the queues.
        alike = (self._match_keys[state.rows] == self._match_keys[rows][:, None]).any(-1)  # (rows, queue)
        excluded = (alike | (state.rows == _EMPTY)).scatter(1, positives[:, None], False)
        vectors = [state.towers[side](config, ids) for side, ids in zip(_SIDES, (sources, targets), strict=True)]
        with autocast(self._device, torch.float32):
            scores = torch.stack(vectors) @ state.queues.flip(0).mT / state.temperature  # (2, rows, queue)
            scores = scores.masked_fill(excluded, -torch.inf).flatten(0, 1)
            return nn.functional.cross_entropy(scores, positives.repeat(2), reduction="sum") / 2
