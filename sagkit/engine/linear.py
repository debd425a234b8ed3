"""Wrappers for linear layers: trainable ones, and fused, prepacked ones for inference.

On an x86 CPU they go through oneDNN. torch's own fp32 product is MKL's, which runs at half speed on AMD processors,
and repacks a weight on every call, which dominates when a step has few rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from sagkit.engine.families import Function, Linears
from sagkit.models.adapters import adapter_of
from sagkit.models.device import IS_X86, Upcasting, autocast

_HAS_ONEDNN = IS_X86 and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
# Below this many weights, a call to oneDNN costs more than it saves.
_LEAST_ONEDNN_WEIGHTS = 2**16
# Training cannot keep a weight prepacked, and then MKL is a fifth faster on Intel processors.
_TRAINS_BY_MKL = torch.cpu.get_capabilities().get("cpu_name", "").startswith("Intel")


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


def _suits_onednn(weight: Tensor, dtype: torch.dtype) -> bool:
    if not (_HAS_ONEDNN and weight.device.type == "cpu" and weight.numel() >= _LEAST_ONEDNN_WEIGHTS):
        return False
    return weight.dtype == dtype and (dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported()))


def _is_plain(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear and "forward" not in vars(layer)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _onednn(gradient, weight.T) if needs[0] else None,
            _onednn(gradient.T, inputs.T) if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
        )


def _training_product(layer: Any, inputs: Tensor) -> Any:
    # torch sends bf16 to oneDNN by itself.
    is_slow = inputs.dtype == torch.float32 and not _TRAINS_BY_MKL
    if is_slow and _is_plain(layer) and _suits_onednn(layer.weight, inputs.dtype):
        return _OneDnnLinear.apply(inputs, layer.weight, layer.bias)  # type: ignore[no-untyped-call]
    if is_slow and inputs.ndim == 2 and (adapter := adapter_of(layer)) and _is_plain(layer.base_layer):
        narrow = _training_product(adapter.down, adapter.dropout(inputs)) * adapter.scale
        return _training_product(layer.base_layer, inputs).addmm_(narrow, adapter.up.weight.T)
    return layer(inputs)


def trainable(dtype: torch.dtype, *layers: nn.Module) -> Linears:
    """Wrap the layers and any adapters for training. Autocast must be on for any `dtype` but fp32."""

    def apply(inputs: Tensor) -> Sequence[Tensor]:
        inputs = inputs.to(dtype)
        return [_training_product(layer, inputs) for layer in layers]

    return apply


def uncopied(dtype: torch.dtype, *layers: nn.Module) -> Linears:
    """Wrap the layers for inference without copying their weights. This is slower than `frozen`."""

    def apply(inputs: Tensor) -> Sequence[Tensor]:
        with autocast(inputs.device, dtype):
            return trainable(dtype, *layers)(inputs)

    return apply


def _weight_and_bias(layer: Any) -> tuple[Tensor, Tensor | None]:
    if _is_plain(layer):
        return layer.weight, layer.bias
    # A layer with an adapter is still linear, so its outputs for unit vectors and zero give its weight and bias.
    width = layer.in_features
    with Upcasting():
        outputs = layer(torch.eye(width + 1, width, device=layer.weight.device))
    return (outputs[:-1] - outputs[-1]).T, outputs[-1]


def _product(dtype: torch.dtype, weight: Tensor, bias: Tensor | None) -> Function:
    if dtype == torch.int8:
        from sagkit.engine.int8 import Int8Linear  # Only this needs numba, which is slow to import.

        return Int8Linear(weight, bias)
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    if _suits_onednn(weight, dtype):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
        return lambda inputs: _onednn(inputs.to(dtype), packed, bias)
    return lambda inputs: nn.functional.linear(inputs.to(dtype), weight, bias)


def frozen(dtype: torch.dtype, *layers: nn.Module) -> Linears:
    """Fuse the layers into one matrix product for inference, with a prepacked copy of their weights in `dtype`."""
    weights, biases = zip(*map(_weight_and_bias, layers), strict=True)
    bias = None
    if any(layer_bias is not None for layer_bias in biases):
        filled = [w.new_zeros(len(w)) if b is None else b for w, b in zip(weights, biases, strict=True)]
        bias = torch.cat(filled)
    product, widths = _product(dtype, torch.cat(weights), bias), list(map(len, weights))
    return lambda inputs: product(inputs).split_with_sizes(widths, -1)


@contextmanager
def prepacked_weights(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Within the block, transformers' forward pass uses int8 weights, or prepacked fp32 ones where those are faster."""
    linear = [layer for layer in model.modules() if isinstance(layer, nn.Linear) and _is_plain(layer)]
    faster = [layer for layer in linear if dtype == torch.float32 and _suits_onednn(layer.weight, dtype)]
    layers = linear if dtype == torch.int8 else faster
    try:
        for layer in layers:
            vars(layer)["forward"] = _product(dtype, layer.weight, layer.bias)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
