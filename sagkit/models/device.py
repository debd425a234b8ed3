"""The device and the precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch import nn

Precision = Literal["auto", "bf16", "fp32"]


def get_device() -> torch.device:
    """CUDA, MPS or CPU, in that order; under a launcher, this process's own device."""
    # accelerate joins a launcher's CPU processes into one group only when told that they are on the CPU.
    on_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    device: torch.device = PartialState(cpu=on_cpu).device
    return device


def _has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware here. Where it is emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """There is no fp16, in which T5 overflows. Master weights are fp32 either way."""
    return torch.bfloat16 if precision == "bf16" or (precision == "auto" and _has_fast_bf16(device)) else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # A CUDA graph cannot use the cache of cast weights.
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """No dropout, no gradients, and none of the caller's autocast."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad(), autocast(next(model.parameters()).device, torch.float32):
            yield
    finally:
        model.train(was_training)
