"""Device selection, mixed precision and attention kernels."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, get_args

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from sagkit.core.errors import SagkitError, choices

TrainingPrecision = Literal["auto", "bf16", "fp32"]
Precision = Literal[TrainingPrecision, "int8"]
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
# sagkit's CPU kernels take this many values at a time.
VECTOR_WIDTH = 64
# cuDNN's attention is left out, since it plans anew for each shape.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def get_device() -> torch.device:
    """Return CUDA, MPS or the CPU, in that order. Under a launcher it is this process's own device."""
    # accelerate joins a launcher's CPU processes into one group only when told that they are on the CPU.
    on_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    device: torch.device = PartialState(cpu=on_cpu).device
    return device


def spare_memory(device: torch.device) -> int | None:
    """Return the bytes free for new tensors on a GPU, or None if the device uses system memory."""
    module = torch.get_device_module(device)
    if not hasattr(module, "mem_get_info"):
        return None
    return int(module.mem_get_info(device)[0] + module.memory_reserved(device) - module.memory_allocated(device))


def _has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware here. Where it is emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can forbid it.
    return device.type == "cpu" and uses_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Resolve a precision to bf16 or fp32, which int8 is made from. fp16 is not offered, because T5 overflows in it."""
    if precision not in get_args(Precision):
        raise SagkitError(f"There is no precision {precision!r}. {choices(str(precision), get_args(Precision))}")
    return torch.bfloat16 if precision == "bf16" or (precision == "auto" and _has_fast_bf16(device)) else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # A CUDA graph cannot use the cache of cast weights.
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


@contextmanager
def attention_kernels() -> Iterator[None]:
    """Limit the SDPA kernels. The block must include any backward pass, which may recompute a layer."""
    with sdpa_kernel(_ATTENTION):
        yield


class Upcasting(TorchFunctionMode):
    """Within the block, bf16 weights compute as fp32 ones would, with only one of them upcast at a time."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, arguments: Sequence[Any] = (), options: Any = None
    ) -> Any:
        options = options or {}
        if function is nn.functional.embedding:
            return function(*arguments, **options).float()
        if function in (nn.functional.linear, nn.functional.layer_norm):
            arguments = [value.float() if isinstance(value, torch.Tensor) else value for value in arguments]
            options = {
                key: value.float() if isinstance(value, torch.Tensor) else value for key, value in options.items()
            }
        return function(*arguments, **options)


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Turn off dropout, gradients and the caller's autocast within the block."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad(), attention_kernels(), autocast(next(model.parameters()).device, torch.float32):
            yield
    finally:
        model.train(was_training)
