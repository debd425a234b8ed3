"""Boilerplate: runs of tokens that many texts share, such as a schema, a licence header or a prompt template.

Two texts that are mostly the same boilerplate look alike whatever else they say, so it is no evidence of a duplicate.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sagkit.data.schema.tables import release_pages, spilled
from sagkit.data.texts import HASH_MULTIPLIER, Flags, Hashes, Indices

_RUN_TOKENS = 16
_MIN_TEXTS = 4
# A few texts that share only a line or two are more likely copies of each other than of a template.
_SHORT_TOKENS, _MIN_TEXTS_IF_SHORT = 64, 8
# Runs are counted in parts, by the first byte of their hashes.
_PART_STARTS = np.arange(256, dtype=np.uint64) << np.uint64(56)
_RUNS_AT_ONCE = 2**23


class TokenBlock(NamedTuple):
    """Some texts: the number of each, how many tokens each has, and the hashes of those tokens, end to end."""

    numbers: Indices
    lengths: Indices
    tokens: Hashes

    def of_texts(self, flags: Flags) -> "TokenBlock":
        return TokenBlock(self.numbers[flags], self.lengths[flags], self.tokens[np.repeat(flags, self.lengths)])


class _Runs:
    """The hash of each run of a block's tokens that lies inside one text."""

    def __init__(self, block: TokenBlock) -> None:
        self._block, self._token_owners = block, np.repeat(np.arange(len(block.lengths)), block.lengths)
        left = np.cumsum(block.lengths)[self._token_owners] - np.arange(len(block.tokens))
        self._starts = np.flatnonzero(left >= _RUN_TOKENS)
        hashes, size = block.tokens, 1
        while size < _RUN_TOKENS:  # Two runs make one of twice the length.
            hashes = (hashes[:-size] * HASH_MULTIPLIER ^ hashes[:-size] >> np.uint64(32)) + hashes[size:]
            size *= 2
        self.hashes: Hashes = hashes[self._starts]
        self.owners = self._token_owners[self._starts]

    def covered(self, is_common: Flags) -> tuple[Flags, Indices]:
        """Which tokens lie in a run that `is_common`, and how many of each text's do."""
        last_start = np.full(len(self._block.tokens), -_RUN_TOKENS)
        last_start[self._starts[is_common]] = self._starts[is_common]
        flags = np.arange(len(last_start)) - np.maximum.accumulate(last_start) < _RUN_TOKENS
        return flags, np.bincount(self._token_owners[flags], minlength=len(self._block.lengths))

    def rough_order(self) -> Indices:
        """The runs in the order of their hashes' high bits, and then of their places. It is far faster than argsort."""
        low_bits = np.uint64(2 ** len(self.hashes).bit_length() - 1)
        keys = self.hashes & ~low_bits | np.arange(len(self.hashes), dtype=np.uint64)
        order: Indices = (np.sort(keys) & low_bits).view(np.int64)
        return order

    def once_for_each_text(self) -> Hashes:
        """The hashes in their rough order, without those that a text repeats."""
        order = self.rough_order()
        hashes, owners, is_new = self.hashes[order], self.owners[order], np.ones(len(order), bool)
        is_new[1:] = (hashes[1:] != hashes[:-1]) | (owners[1:] != owners[:-1])
        return hashes[is_new]


def _shared_runs(blocks: Iterator[TokenBlock]) -> tuple[Hashes, NDArray[np.int32]]:
    """The sorted hashes of the runs that are in several texts, and in how many."""
    edges: list[Indices] = []

    def sorted_runs() -> Iterator[pa.Table]:
        for block in blocks:
            runs = _Runs(block).once_for_each_text()
            edges.append(np.append(np.searchsorted(runs, _PART_STARTS), len(runs)) + (edges[-1][-1] if edges else 0))
            yield pa.table({"run": runs})

    column, shared, counts = spilled(sorted_runs())["run"], [], []
    step = max(len(_PART_STARTS) * _RUNS_AT_ONCE // max(len(column), 1), 1)
    for first, end in pairwise([*range(0, len(_PART_STARTS), step), len(_PART_STARTS)]):
        parts = []
        for places in edges:
            parts.append(column[places[first] : places[end]].to_numpy().copy())
            release_pages()
        found = np.concatenate(parts)
        found.sort()
        runs, repeats = np.unique(found[1:][found[1:] == found[:-1]], return_counts=True)
        shared.append(runs)
        counts.append(repeats.astype(np.int32) + 1)
    return np.concatenate(shared), np.concatenate(counts)


def without_boilerplate(blocks: Callable[[], Iterator[TokenBlock]]) -> Iterator[TokenBlock]:
    """The remaining tokens of the texts that are mostly boilerplate. `blocks` gives the distinct texts, twice."""
    shared, counts = _shared_runs(blocks())
    if not np.any(counts >= _MIN_TEXTS):
        return
    for block in blocks():
        runs = _Runs(block)
        # In order, the lookups miss the cache less.
        order, places = runs.rough_order(), np.empty(len(runs.hashes), np.int64)
        places[order] = np.minimum(np.searchsorted(shared, runs.hashes[order]), len(shared) - 1)
        spread = np.where(shared[places] == runs.hashes, counts[places], 1).astype(np.int64)
        rarest = np.full(len(block.lengths), np.iinfo(np.int32).max)
        np.minimum.at(rarest, runs.owners, spread)
        # A text that others copy whole, each with some change, has no run that is far commoner than its rarest.
        stands_out = spread > 2 * rarest[runs.owners]
        is_long = runs.covered(stands_out & (spread >= _MIN_TEXTS))[1] >= _SHORT_TOKENS
        flags, sizes = runs.covered(
            stands_out & (spread >= np.where(is_long, _MIN_TEXTS, _MIN_TEXTS_IF_SHORT)[runs.owners])
        )
        rest = TokenBlock(block.numbers, block.lengths - sizes, block.tokens[~flags])
        yield rest.of_texts(2 * sizes > block.lengths)
