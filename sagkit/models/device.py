"""The device, the precision, and what makes a CPU fast."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch import nn

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def best_device() -> torch.device:
    """CUDA, MPS or CPU, in that order; under a launcher, this process's own device."""
    # accelerate joins a launcher's CPU processes into one group only when told that they are on the CPU.
    on_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    device: torch.device = PartialState(cpu=on_cpu).device
    if device.type == "cpu":
        _keep_freed_memory()
    return device


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware here. Where it is emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def _keep_freed_memory() -> None:
    # glibc hands each large tensor back to the kernel, which must then zero its pages again every step.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _packed_linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """No dropout and no gradients; on an x86 CPU, also linear layers on weights laid out once for oneDNN.

    torch's default lays the weights out again on every call, which dominates when a step has few rows.
    """
    packs = (
        platform.machine().lower() in ("x86_64", "amd64")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        and not torch.is_autocast_enabled("cpu")
    )
    layers = [
        layer
        for layer in model.modules()
        if packs
        and type(layer) is nn.Linear
        and "forward" not in vars(layer)
        and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
    ]
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            for layer in layers:
                weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 64)
                vars(layer)["forward"] = partial(_packed_linear, weight, layer.bias)
            yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
        model.train(was_training)
