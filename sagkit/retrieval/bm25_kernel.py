"""BM25's exact top-k search, compiled by numba.

Rows are scored a block at a time for a whole batch of queries, so that the sums and the common words' weights stay in
the processor's caches. Words are added in the query's order, which gives the sums of the plain search to the last bit.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
_STRIP = 128


@njit(nogil=True)
def _keep_best(sums: Array, first_row: int, excluded: Array, scores: Array, hits: Array) -> None:
    """Merge a block into `hits` and their `scores`, which are in falling order. Ties go to the earlier row."""
    for start in range(0, len(sums), _STRIP):
        strip, threshold, is_better = sums[start : start + _STRIP], scores[-1], False
        for at in range(len(strip)):  # With no early exit this vectorises, and it nearly always finds none.
            is_better |= strip[at] > threshold
        if not is_better:
            continue
        for at in range(len(strip)):
            row, place = first_row + start + at, len(hits) - 1
            if strip[at] <= scores[place]:
                continue
            found = np.searchsorted(excluded, row)
            if found < len(excluded) and excluded[found] == row:
                continue
            while place and scores[place - 1] < strip[at]:
                scores[place], hits[place] = scores[place - 1], hits[place - 1]
                place -= 1
            scores[place], hits[place] = strip[at], row


@njit(nogil=True)
def search(
    index: tuple[Array, Array, Array, Array, Array],
    queries: tuple[Array, Array],
    exclusions: tuple[Array, Array],
    block: int,
    scores: Array,
    hits: Array,
) -> None:
    """Fill `hits` and `scores`, (queries, k), which start at -1. Each pair is a ragged list's offsets and values."""
    edges, rows, weights, dense_line, dense = index
    (word_edges, words), (excluded_edges, excluded) = queries, exclusions
    cursors, buffer = edges[words], np.empty(block, np.float32)
    for first in range(0, dense.shape[1], block):
        size = min(block, dense.shape[1] - first)
        sums, base, limit = buffer[:size], np.uint64(first), np.uint64(first + size)
        for query in range(len(hits)):
            sums[:] = 0
            for place in range(word_edges[query], word_edges[query + 1]):
                line = dense_line[words[place]]
                if line >= 0:
                    part = dense[line, first : first + size]
                    for at in range(size):
                        sums[at] += part[at]
                    continue
                # Unsigned indices spare numba its check for negative ones.
                cursor, end = np.uint64(cursors[place]), np.uint64(edges[words[place] + 1])
                while cursor < end and rows[cursor] < limit:
                    sums[rows[cursor] - base] += weights[cursor]
                    cursor += np.uint64(1)
                cursors[place] = cursor
            barred = excluded[excluded_edges[query] : excluded_edges[query + 1]]
            _keep_best(sums, first, barred, scores[query], hits[query])
