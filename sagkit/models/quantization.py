"""Frozen weights in 4 bits, through bitsandbytes: the NF4 of Dettmers et al. (2023), "QLoRA"."""

import logging
import sys
from functools import cache
from typing import Any

import torch
from torch import nn
from transformers import BitsAndBytesConfig

from sagkit.core.errors import SagkitError


@cache
def import_bitsandbytes() -> Any:
    """Import bitsandbytes with `kernels` hidden, since on some CPUs it would download and run a Hub kernel."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    hidden = {name: module for name, module in sys.modules.items() if name == "kernels"}
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        import bitsandbytes
    except ImportError:
        raise SagkitError("Weights in 4 bits need bitsandbytes: pip install bitsandbytes") from None
    finally:
        del sys.modules["kernels"]
        sys.modules.update(hidden)
    return bitsandbytes


def four_bit_options(device: torch.device) -> dict[str, Any]:
    """Return the `from_pretrained` arguments that quantize each layer as it is loaded onto `device`."""
    if device.type not in ("cuda", "cpu"):
        raise SagkitError(f"Weights in 4 bits need CUDA or a CPU, and this device is {device.type}.")
    import_bitsandbytes()
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    return {"quantization_config": config, "device_map": {"": device}}


def is_quantized(model: nn.Module) -> bool:
    return any(hasattr(weight, "quant_state") for weight in model.parameters())


def prepare_quantized_layers(model: nn.Module) -> None:
    for layer in model.modules():
        if hasattr(layer, "compute_type_is_set"):
            # Compute in the input's dtype, and stop CPU inference from repacking the weight into an untrainable form.
            vars(layer).update(compute_dtype=None, compute_type_is_set=True, support_avx512bf16_for_cpu=False)
