"""Linear layers in int8 on an x86 CPU, with a scale for each output channel and for each token.

A few channels of a language model's activations are far larger than the rest, and would leave the others only a few
levels. So weights and activations are both rotated first, by a Hadamard transform of each 64 channels, as in QuaRot
(Ashkboos et al., 2024). That spreads the outliers, leaves the product as it was, and needs no calibration data.
"""

from functools import cache

import torch
from torch import Tensor, nn

from sagkit.engine.simd import LANES
from sagkit.engine.token_kernels import ZERO_POINT, quantize

_LARGEST = 127


@cache
def _largest_weight() -> int:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, which overflow unless the weights have only 7."""
    inputs, weight = torch.full((16, LANES), 255, dtype=torch.uint8), torch.full((LANES, LANES), _LARGEST)
    product = _Product(weight.to(torch.int8), torch.ones(LANES))(inputs)
    return _LARGEST if bool((product == (255 - ZERO_POINT) * _LARGEST * LANES).all()) else _LARGEST // 2


def _quantized(values: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    if missing := -values.shape[1] % LANES:
        values = nn.functional.pad(values, (0, missing))
    codes, scales = torch.empty(values.shape, dtype=torch.uint8), torch.empty(len(values))
    quantize(values.float().contiguous(), largest, codes, scales)
    return codes, scales


class _Product:
    """oneDNN's product of unsigned inputs and a prepacked, signed weight. Its sums are exact."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])
        self._weight = packed, scales, torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, codes: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, ZERO_POINT, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return outputs


class Int8Linear:
    """A linear layer whose outputs are in fp32. A token's result does not depend on the other tokens."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        codes, scales = _quantized(weight.detach(), _largest_weight())
        # Each of the two transforms lengthens a vector by the square root of `LANES`.
        self._product, self._bias = _Product((codes - ZERO_POINT).view(torch.int8), scales / LANES), bias

    def __call__(self, inputs: Tensor) -> Tensor:
        codes, scales = _quantized(inputs.flatten(0, -2), _LARGEST)
        outputs = self._product(codes).mul_(scales[:, None]).view(*inputs.shape[:-1], -1)
        return outputs if self._bias is None else outputs.add_(self._bias)
