"""Token ids as tensors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

IGNORED = -100


class Example(NamedTuple):
    """A training row. `positions` says which input token each label belongs to, for the reviewer."""

    inputs: list[int]
    labels: list[int]
    positions: Sequence[int] = ()


def padded(rows: Sequence[Sequence[int]], filler: int, device: torch.device | None = None) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows], dtype=torch.long, device=device)


def encoder_inputs(
    rows: Sequence[Sequence[int]], pad: int, device: torch.device | None = None
) -> dict[str, torch.Tensor]:
    mask = padded([[1] * len(row) for row in rows], 0, device)
    return {"input_ids": padded(rows, pad, device), "attention_mask": mask}


def by_length(rows: Sequence[Sequence[int]], budget: int, extra: int = 0) -> Iterator[list[int]]:
    """Batches of row numbers, longest first, of at most `budget` padded tokens with `extra` more a row."""
    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    start = 0
    while start < len(order):
        size = max(1, budget // (len(rows[order[start]]) + extra))
        yield order[start : start + size]
        start += size
