"""An int8 matrix product for AVX-512 VNNI. Unlike oneDNN's, it scales each token and needs no set-up by shape."""

import numpy as np
from numba import prange

from sagkit.engine.jit import Array, kernel
from sagkit.engine.simd import LANES, add_byte_products, from_integers, load, prefetch, store

# The instruction multiplies four bytes at a time, so each 32-bit word here holds four.
WORD = 4
# Six vectors of sums and one of weights take 28 of the 32 registers.
_TOKENS = 6


@kernel
def multiply(
    codes: Array,  # (tokens, words)
    token_scales: Array,
    panels: Array,  # (outputs / LANES * words, LANES): the weights of `LANES` outputs, then those of the next.
    offsets: Array,  # (1, outputs): the whole numbers that the sums start from.
    scales: Array,  # (1, outputs)
    outputs: Array,
) -> None:
    tokens, words = codes.shape
    blocks, lines = -(-tokens // _TOKENS), panels.view(np.uint8)
    for job in prange(outputs.shape[1] // LANES * blocks):
        panel, block = divmod(np.intp(job), blocks)
        top, column, line = panel * words, panel * LANES, block % WORD * LANES
        # A last block that is short repeats its last token.
        a = block * _TOKENS
        b, c, d = min(a + 1, tokens - 1), min(a + 2, tokens - 1), min(a + 3, tokens - 1)
        e, f = min(a + 4, tokens - 1), min(a + 5, tokens - 1)
        for_a = for_b = for_c = for_d = for_e = for_f = load(offsets, 0, column)
        for at in range(words):
            # The next panel comes from main memory, a quarter of it during each block.
            prefetch(lines, top + words + at, line)
            weights = load(panels, top + at, 0)
            for_a = add_byte_products(for_a, weights, codes, a, at)
            for_b = add_byte_products(for_b, weights, codes, b, at)
            for_c = add_byte_products(for_c, weights, codes, c, at)
            for_d = add_byte_products(for_d, weights, codes, d, at)
            for_e = add_byte_products(for_e, weights, codes, e, at)
            for_f = add_byte_products(for_f, weights, codes, f, at)
        scale = load(scales, 0, column)
        store(outputs, a, column, from_integers(for_a) * scale * token_scales[a])
        store(outputs, b, column, from_integers(for_b) * scale * token_scales[b])
        store(outputs, c, column, from_integers(for_c) * scale * token_scales[c])
        store(outputs, d, column, from_integers(for_d) * scale * token_scales[d])
        store(outputs, e, column, from_integers(for_e) * scale * token_scales[e])
        store(outputs, f, column, from_integers(for_f) * scale * token_scales[f])
