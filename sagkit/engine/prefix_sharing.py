"""Prefix sharing: a prompt's samples take one forward pass between them for as long as they write the same tokens."""

from collections.abc import Hashable, Iterable, Sequence

import torch
from torch import Tensor

from sagkit.engine.forward import PackedBatch
from sagkit.models.batches import round_up


def _first_equal(keys: Iterable[Hashable]) -> Tensor:
    firsts: dict[Hashable, int] = {}
    return torch.tensor([firsts.setdefault(key, at) for at, key in enumerate(keys)], dtype=torch.long)


class SharedPrefixes:
    """Groups a batch's rows by their text so far. Only one row of a group, its leader, has that text in its cache."""

    def __init__(self, texts: Iterable[Sequence[int]], key_block: int) -> None:
        self.leaders, self._key_block = _first_equal(map(tuple, texts)), key_block

    @property
    def is_leader(self) -> Tensor:
        return self.leaders == torch.arange(len(self.leaders))

    def token_sources(self, run: PackedBatch, every_row: PackedBatch) -> Tensor:
        """For each packed token of `every_row`, return the index of its leader's among the tokens that were `run`."""
        places = run.starts()[self.leaders, None] + torch.arange(run.real.shape[1])
        return every_row.pack(places * every_row.real)

    def split(self, cache: Tensor, slots: Tensor, keys: Tensor, last_tokens: Tensor, ended: Tensor) -> None:
        """Regroup after a step that left each row with this many `keys`. A new leader copies its old leader's."""
        old = self.leaders
        # A group was offered the same speculative tokens, so its rows can differ only in these ways.
        self.leaders = _first_equal(zip(old.tolist(), keys.tolist(), last_tokens.tolist(), strict=True))
        for row in (self.is_leader & (self.leaders != old) & ~ended).nonzero()[:, 0].tolist():
            length = round_up(int(keys[row]), self._key_block)
            cache[:, :, int(slots[row]), :, :length] = cache[:, :, int(slots[old[row]]), :, :length]

    def keep(self, places: Tensor) -> None:
        """Keep the rows that were at these `places`, which are whole groups."""
        moved = torch.empty_like(self.leaders).index_copy_(0, places, torch.arange(len(places)))
        self.leaders = moved[self.leaders[places]]
