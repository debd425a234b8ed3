"""CPU kernels that make one pass over each token's vector, where torch would make several.

Every matrix is (tokens, width), in fp32 or bf16, and its width is a multiple of `LANES`.
"""

import numpy as np
from numba import prange

from sagkit.engine.jit import Array, kernel
from sagkit.engine.simd import (
    LANES,
    absolute,
    exp,
    filled,
    hadamard,
    lane_max,
    lane_sum,
    load,
    maximum,
    multiply_add,
    store,
)

ZERO_POINT = 128


@kernel
def add_and_norm(states: Array, added: Array, weight: Array, epsilon: float, normed: Array) -> None:
    """Add to the residual `states` in place, and write their RMS norm. `weight` is (1, width)."""
    width = states.shape[1]
    for token in prange(len(states)):
        squares = filled(0)
        for at in range(0, width, LANES):
            vector = load(states, token, at) + load(added, token, at)
            store(states, token, at, vector)
            squares = multiply_add(vector, vector, squares)
        scale = 1 / np.sqrt(lane_sum(squares) / width + epsilon)
        for at in range(0, width, LANES):
            store(normed, token, at, load(states, token, at) * scale * load(weight, 0, at))


@kernel
def swiglu(gates: Array, inputs: Array, result: Array) -> None:
    for token in prange(len(gates)):
        for at in range(0, gates.shape[1], LANES):
            gate = load(gates, token, at)
            store(result, token, at, gate / (1 + exp(0 - gate)) * load(inputs, token, at))


@kernel
def quantize(values: Array, largest: int, codes: Array, scales: Array) -> None:
    """Write each row's Hadamard transform as whole numbers within `largest` of `ZERO_POINT`, and their scale."""
    for token in prange(len(values)):
        peaks = filled(1e-30)
        for at in range(0, values.shape[1], LANES):
            peaks = maximum(peaks, absolute(hadamard(load(values, token, at))))
        scales[token] = lane_max(peaks) / largest
        for at in range(0, values.shape[1], LANES):
            store(codes, token, at, multiply_add(hadamard(load(values, token, at)), 1 / scales[token], ZERO_POINT))


@kernel
def argmax(logits: Array, tokens: Array) -> None:
    """Write the index of each row's largest value. The first wins a tie."""
    for token in prange(len(logits)):
        peak, best = np.float32(-np.inf), np.intp(0)
        for at in range(0, logits.shape[1], LANES):
            own = lane_max(load(logits, token, at))
            if own > peak:
                peak, best = own, np.intp(at)
        lanes, lane = np.empty((1, LANES), np.float32), 0
        store(lanes, 0, 0, load(logits, token, best))
        while lane < LANES - 1 and lanes[0, lane] != peak:
            lane += 1
        tokens[token] = best + lane


@kernel
def sample(logits: Array, sources: Array, temperature: float, draws: Array, tokens: Array) -> None:
    """Write the first index at which the cumulative probability of each draw's row, in `sources`, reaches it."""
    for token in prange(len(draws)):
        row, peaks = sources[token], filled(-np.inf)
        for at in range(0, logits.shape[1], LANES):
            peaks = maximum(peaks, load(logits, row, at))
        peak, scale, total = lane_max(peaks), 1 / temperature, 0.0
        sums, masses = np.empty(logits.shape[1] // LANES), np.empty((1, LANES), np.float32)
        for block in range(len(sums)):
            total += lane_sum(exp((load(logits, row, block * LANES) - peak) * scale))
            sums[block] = total
        left, chosen, lane = draws[token] * total, 0, 0
        while chosen < len(sums) - 1 and sums[chosen] < left:
            chosen += 1
        left -= sums[chosen - 1] if chosen else 0
        store(masses, 0, 0, exp((load(logits, row, chosen * LANES) - peak) * scale))
        # Rounding may leave a little over at the block's end, so only a token that can occur is taken.
        for at in range(LANES):
            if left > 0 and masses[0, at] > 0:
                lane, left = at, left - masses[0, at]
        tokens[token] = chosen * LANES + lane


@kernel
def cross_entropy(logits: Array, labels: Array, losses: Array, gradient: Array) -> None:
    """Write each token's loss, and its gradient with respect to the logits. Both are 0 where the label is negative."""
    for token in prange(len(logits)):
        label, peaks, sums = labels[token], filled(-np.inf), filled(0)
        for at in range(0, logits.shape[1], LANES):
            peaks = maximum(peaks, load(logits, token, at))
        peak = lane_max(peaks)
        for at in range(0, logits.shape[1], LANES):
            sums = sums + exp(load(logits, token, at) - peak)
        share = (label >= 0) / lane_sum(sums)
        for at in range(0, logits.shape[1], LANES):
            store(gradient, token, at, exp(load(logits, token, at) - peak) * share)
        losses[token] = 0
        if label >= 0:
            # The label's own gradient is a small difference, so it is taken before rounding.
            lane, lanes = label % LANES, np.empty((1, LANES), np.float32)
            shifted = load(logits, token, label - lane) - peak
            store(lanes, 0, 0, shifted)
            losses[token] = -np.log(share) - lanes[0, lane]
            store(lanes, 0, 0, exp(shifted) * share)
            lanes[0, lane] -= 1
            store(gradient, token, label - lane, load(lanes, 0, 0))
