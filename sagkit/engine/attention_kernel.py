"""One CPU kernel for a decoding step's attention: RoPE, the write to the KV cache, and grouped-query attention.

Each row attends only to its own keys, so no time goes on padding, and a row's result does not depend on its batch.
The cache holds each `LANES` keys transposed, so that one vector has the same channel of all of them.
"""

# mypy: allow-untyped-decorators

import numpy as np
from numba import njit, prange

from sagkit.engine.jit import Array, kernel
from sagkit.engine.simd import (
    LANES,
    exp,
    filled,
    first_lanes,
    lane_max,
    lane_sum,
    load,
    maximum,
    multiply_add,
    prefetch,
    store,
)

# Four vectors of sums take half of AVX-512's registers.
_QUERIES = 4
_inlined = njit(error_model="numpy", forceinline=True)


@_inlined
def _product(
    left: Array, right: Array, ahead: Array, row: int, column: int, depth: int, result: Array, result_column: int
) -> None:
    """Multiply `_QUERIES` rows by one vector's columns of `right`, over `depth` rows from `row` on.

    The cache comes from main memory, so the same part of the matrix that is needed next, `ahead`, is fetched meanwhile.
    """
    first = second = third = fourth = filled(0)
    for at in range(depth):
        prefetch(ahead, row + at, column)
        vector = load(right, row + at, column)
        first, second = multiply_add(left[0, at], vector, first), multiply_add(left[1, at], vector, second)
        third, fourth = multiply_add(left[2, at], vector, third), multiply_add(left[3, at], vector, fourth)
    store(result, 0, result_column, first)
    store(result, 1, result_column, second)
    store(result, 2, result_column, third)
    store(result, 3, result_column, fourth)


@_inlined
def _rotate(
    source: Array, token: int, head: int, cosines: Array, sines: Array, twice: Array, target: Array, row: int
) -> None:
    """Apply RoPE to a token's head. It is written `twice` in a row, so that its halves can be read swapped."""
    width = cosines.shape[1]
    for at in range(0, 2 * width, LANES):
        store(twice, 0, at, load(source, token, head * width + at % width))
    for at in range(0, width, LANES):
        turned = load(twice, 0, at + width // 2) * load(sines, token, at)
        store(target, row, at, multiply_add(load(twice, 0, at), load(cosines, token, at), turned))


@_inlined
def _softmax(scores: Array, row: int, visible: int, length: int, scale: float) -> float:
    """Exponentiate the first `visible` scores, zero the rest of `length`, and return one over their sum."""
    largest, total = filled(-np.inf), filled(0)
    for at in range(0, length, LANES):
        largest = maximum(largest, first_lanes(load(scores, row, at), visible - at))
    peak = lane_max(largest)
    for at in range(0, length, LANES):
        weights = exp(first_lanes((load(scores, row, at) - peak) * scale, visible - at))
        store(scores, row, at, weights)
        total = total + weights
    return float(1 / lane_sum(total))


@kernel
def attend(
    queries: Array,  # (tokens, heads * head width)
    keys: Array,  # (tokens, key heads * head width)
    values: Array,
    cosines: Array,  # (tokens, head width)
    sines: Array,
    key_cache: Array,  # (slots, key heads, keys, head width), with a multiple of `LANES` keys.
    value_cache: Array,
    spans: Array,  # For each row: its slot, its first token, how many tokens it has, and the first one's position.
    mixed: Array,  # The result, shaped like `queries`.
    threads: int,
) -> None:
    _, key_heads, room, width = key_cache.shape
    groups, jobs, scale = queries.shape[1] // keys.shape[1], len(spans) * key_heads, width**-0.5
    for thread in prange(threads):
        twice, key = np.empty((1, 2 * width), np.float32), np.empty((1, width), key_cache.dtype)
        block, sums = np.empty((_QUERIES, width), np.float32), np.empty((_QUERIES, width), np.float32)
        scores, shares = np.empty((_QUERIES, room), np.float32), np.empty(_QUERIES, np.float32)
        # Rows come sorted by length, so the threads take turns.
        for job in range(thread, jobs, threads):
            row, head = divmod(job, key_heads)
            slot, start, count, position = spans[row, 0], spans[row, 1], spans[row, 2], spans[row, 3]
            next_row, next_head = divmod(min(job + threads, jobs - 1), key_heads)
            next_tiles = key_cache[spans[next_row, 0], next_head].reshape(-1, LANES)
            next_values = value_cache[spans[next_row, 0], next_head]
            tiles, own_values = key_cache[slot, head].reshape(-1, LANES), value_cache[slot, head]
            for new in range(count):
                _rotate(keys, start + new, head, cosines, sines, twice, key, 0)
                tile, lane = divmod(position + new, LANES)
                for at in range(width):
                    tiles[tile * width + at, lane] = key[0, at]
                for at in range(0, width, LANES):
                    store(own_values, position + new, at, load(values, start + new, head * width + at))

            # The queries that share this key head are numbered by token and then by head.
            last = count * groups - 1
            for first in range(0, last + 1, _QUERIES):
                length = position + min(first + _QUERIES - 1, last) // groups + 1
                for query in range(_QUERIES):
                    new, member = divmod(min(first + query, last), groups)
                    _rotate(queries, start + new, head * groups + member, cosines, sines, twice, block, query)
                for at in range(0, length, LANES):
                    _product(block, tiles, next_tiles, at // LANES * width, 0, width, scores, at)
                for query in range(_QUERIES):
                    visible = position + min(first + query, last) // groups + 1
                    shares[query] = _softmax(scores, query, visible, length, scale)
                for at in range(0, width, LANES):
                    _product(scores, own_values, next_values, 0, at, length, sums, at)
                for query in range(min(_QUERIES, last + 1 - first)):
                    new, member = divmod(first + query, groups)
                    for at in range(0, width, LANES):
                        column = (head * groups + member) * width + at
                        store(mixed, start + new, column, load(sums, query, at) * shares[query])
