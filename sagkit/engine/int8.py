"""Linear layers in int8 on an x86 CPU, with a scale for each output channel and for each token.

A few channels of a language model's activations are far larger than the rest, and would leave the others only a few
levels. So weights and activations are both rotated first, by a Hadamard transform of each 64 channels, as in QuaRot
(Ashkboos et al., 2024). That spreads the outliers, leaves the product as it was, and needs no calibration data.
"""

from functools import cache

import numba
import torch
from torch import Tensor, nn

from sagkit.engine.simd import LANES
from sagkit.engine.token_kernels import ZERO_POINT, quantize
from sagkit.engine.vnni_kernel import WORD, multiply

_LARGEST = 127


class _OneDnnProduct:
    """oneDNN's product of unsigned inputs and a prepacked, signed weight."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])
        self._weight = packed, scales, torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, codes: Tensor, scales: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, ZERO_POINT, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return outputs.mul_(scales[:, None])


class _VnniProduct:
    """The same product by sagkit's own kernel."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        self._width, missing = len(weight), -len(weight) % LANES
        weight, scales = nn.functional.pad(weight, (0, 0, 0, missing)), nn.functional.pad(scales, (0, missing))
        panels = weight.view(torch.int32).view(-1, LANES, weight.shape[1] // WORD).mT.contiguous().view(-1, LANES)
        offsets = -ZERO_POINT * weight.sum(1, dtype=torch.int32)
        self._weight = [part.numpy() for part in (panels, offsets[None], scales[None])]

    def __call__(self, codes: Tensor, scales: Tensor) -> Tensor:
        outputs = torch.empty(len(codes), self._weight[-1].size)
        multiply(codes.view(torch.int32), scales, *self._weight, outputs)
        return outputs if outputs.shape[1] == self._width else outputs[:, : self._width].contiguous()


@cache
def _best_product() -> tuple[type[_OneDnnProduct | _VnniProduct], int]:
    """Return the product for this processor, and the largest weight that it takes."""
    features = torch.cpu.get_capabilities()
    # ATEN_CPU_CAPABILITY can forbid AVX-512, and numba can be told to compile for another processor.
    is_native = torch.backends.cpu.get_cpu_capability() == "AVX512" and numba.config.CPU_NAME is None
    if is_native and features.get("avx512_vnni") and not features.get("amx_int8"):  # Only oneDNN uses AMX.
        return _VnniProduct, _LARGEST
    # Without VNNI, oneDNN adds pairs of products in 16 bits, which overflow unless the weights have only 7.
    product = _OneDnnProduct(torch.full((LANES, LANES), _LARGEST, dtype=torch.int8), torch.ones(LANES))
    sums = product(torch.full((16, LANES), ZERO_POINT + _LARGEST, dtype=torch.uint8), torch.ones(16))
    return _OneDnnProduct, _LARGEST if bool((sums == _LARGEST**2 * LANES).all()) else _LARGEST // 2


def _quantized(values: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    if missing := -values.shape[1] % LANES:
        values = nn.functional.pad(values, (0, missing))
    codes, scales = torch.empty(values.shape, dtype=torch.uint8), torch.empty(values.shape[0])
    quantize(values.float().contiguous(), largest, codes, scales)
    return codes, scales


class Int8Linear:
    """A linear layer whose outputs are in fp32. A token's result does not depend on the other tokens."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        kind, largest = _best_product()
        codes, scales = _quantized(weight.detach(), largest)
        # Each of the two transforms lengthens a vector by the square root of `LANES`.
        self._product, self._bias = kind((codes - ZERO_POINT).view(torch.int8), scales / LANES), bias

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.ndim != 2:
            return self(inputs.reshape(-1, inputs.shape[-1])).view(*inputs.shape[:-1], -1)
        outputs = self._product(*_quantized(inputs, _LARGEST))
        return outputs if self._bias is None else outputs.add_(self._bias)
