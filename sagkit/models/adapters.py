"""LoRA adapters through peft, and the frozen weights under them."""

import copy
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from sagkit.core.settings import Settings
from sagkit.models.quantization import import_bitsandbytes

_ADAPTER = "default"


class LoraSettings(Settings):
    rank: int | None = Field(default=None, ge=1, le=1024)
    alpha: PositiveFloat | None = None
    dropout: float = Field(default=0.0, ge=0, lt=1)
    base: Literal["auto", "fp32", "4bit"] = "auto"


class Adapter(NamedTuple):
    """What LoRA adds to a layer's output: `up(down(dropout(inputs))) * scale`."""

    dropout: nn.Module
    down: nn.Linear
    up: nn.Linear
    scale: float


def adapter_of(layer: Any) -> Adapter | None:
    if _ADAPTER not in getattr(layer, "lora_A", ()):
        return None
    return Adapter(*(parts[_ADAPTER] for parts in (layer.lora_dropout, layer.lora_A, layer.lora_B, layer.scaling)))


def trained_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def load_trained_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load the model's trainable weights, and ignore any frozen ones in `weights`."""
    model.load_state_dict({name: weights[name] for name in trained_weights(model)}, strict=False)


def weight_sharing_copy(model: Any) -> Any:
    """Return a frozen copy of `model` that shares its weights' memory, and can get its own adapters."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    for weight in model.parameters():
        if quantization := getattr(weight, "quant_state", None):
            shared |= {id(weight): weight, id(quantization): quantization}
        else:
            shared[id(weight)] = nn.Parameter(weight.detach(), requires_grad=False)
    return copy.deepcopy(model, shared)


class Adapters:
    """Makes `model` train fp32 adapters on its linear layers, and freezes the rest.

    An encoder-decoder's embeddings stay trainable, because the lossless tokenizer and the mask add untrained rows.
    """

    def __init__(self, model: Any, settings: LoraSettings) -> None:
        if find_spec("bitsandbytes"):  # peft would import it.
            import_bitsandbytes()
        from peft import LoraConfig, LoraModel

        assert settings.rank is not None
        self._model, self._trainable = model, [weight for weight in model.parameters() if weight.requires_grad]
        config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha or 2 * settings.rank,
            lora_dropout=settings.dropout,
            target_modules="all-linear",
        )
        self._adapted = LoraModel(model, config, _ADAPTER)
        for name, module in model.named_modules():
            if name.endswith((".lora_A", ".lora_B")):
                module.float()
        if model.config.is_encoder_decoder:
            for embeddings in (model.get_input_embeddings(), model.get_output_embeddings()):
                embeddings.weight.requires_grad_(True)

    def merge(self) -> None:
        """Add the adapters to the weights under them, and make the model a plain one again."""
        self._adapted.merge_and_unload()
        for weight in self._trainable:
            weight.requires_grad_(True)

    @torch.no_grad()
    def merge_into(self, plain: Any) -> None:
        """Add the adapters to another copy of the model. Added to 4-bit weights, they would be rounded away."""
        for name, layer in self._model.named_modules():
            if hasattr(layer, "get_delta_weight"):
                weight = plain.get_submodule(name).weight
                weight += layer.get_delta_weight(_ADAPTER).to(weight.device)
