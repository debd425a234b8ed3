"""Padding token ids into tensors, and batching them by length."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, progress

IGNORE_INDEX = -100
R = TypeVar("R")


class Example(NamedTuple):
    """A training row. `positions` says which input token each label belongs to, for the reviewer."""

    inputs: Sequence[int]
    labels: Sequence[int]
    positions: Sequence[int] = ()

    @property
    def length(self) -> int:
        return len(self.inputs) + len(self.labels)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def bucketed_width(rows: Sequence[Sequence[int]], device: torch.device | None) -> int:
    """Return the width to pad `rows` to. Widths are bucketed, so that kernels compiled for a shape are reused."""
    longest = max(map(len, rows))
    if device is None:
        return longest
    # On a GPU: 16, 32, 48, 64, 96, 128, 192, ...
    return round_up(longest, max(16, 2 ** longest.bit_length() // 4) if device.type == "cuda" else 8)


def padded(
    rows: Sequence[Sequence[int]], filler: int, device: torch.device | None = None, width: int | None = None
) -> torch.Tensor:
    grid = np.full((len(rows), max(map(len, rows)) if width is None else width), filler, np.int64)
    for line, row in zip(grid, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(grid).to(device)


def encoder_inputs(
    rows: Sequence[Sequence[int]], pad: int, device: torch.device | None = None
) -> dict[str, torch.Tensor]:
    return inputs_from_padded(padded(rows, IGNORE_INDEX, device), pad)


def inputs_from_padded(ids: torch.Tensor, pad: int) -> dict[str, torch.Tensor]:
    """Return `input_ids` and `attention_mask` for ids that are padded with `IGNORE_INDEX`."""
    return {"input_ids": ids.masked_fill(ids == IGNORE_INDEX, pad), "attention_mask": (ids != IGNORE_INDEX).long()}


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yield batches of row indices, longest first, of at most `budget` padded tokens."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, budget // lengths[order[start]])
        yield order[start : start + size]
        start += size


def run_in_batches(
    description: str, work: Callable[[list[int]], Sequence[R]], lengths: Sequence[int], budget: int
) -> list[R]:
    """Call `work` on batches of row indices and return its results in order. Batches halve if memory runs out."""
    results: dict[int, R] = {}
    with progress(description, len(lengths)) as advance:
        while left := [number for number in range(len(lengths)) if number not in results]:
            try:
                for places in batches_by_length([lengths[number] for number in left], budget):
                    batch = [left[place] for place in places]
                    results.update(zip(batch, work(batch), strict=True))
                    advance(len(batch))
                break
            except RuntimeError as error:
                if not should_reduce_batch_size(error):
                    raise
            # The exception holds the batch's tensors, so memory can be freed only outside the `except` block.
            if len(batch) == 1:
                raise SagkitError(
                    f"Memory ran out on a single row of {lengths[batch[0]]:,} tokens. Free the device, or lower "
                    "model.max_input_tokens and model.max_output_tokens."
                )
            note(f"Memory ran out on {len(batch):,} rows at once. Trying {len(batch) // 2:,}.")
            budget = len(batch) // 2 * lengths[batch[0]]
            clear_device_cache(garbage_collection=True)
    return [results[number] for number in range(len(lengths))]
