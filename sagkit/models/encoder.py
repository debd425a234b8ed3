"""An encoder on its own, under a head of sagkit's: the reviewer's or the retriever's."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_model
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSeq2SeqLM

from sagkit.core.storage import new_folder
from sagkit.engine.families import describe_stack, has_fast_path
from sagkit.engine.forward import ForwardConfig, PackedBatch
from sagkit.engine.linear import trainable
from sagkit.engine.verification import trial_ids, verify
from sagkit.models.batches import IGNORE_INDEX, inputs_from_padded
from sagkit.models.checkpoint import read_config

WEIGHTS = "model.safetensors"
_BATCH_TOKENS, _GPU_BATCH_TOKENS = 2048, 32768


def bare_encoder(base: Any) -> Any:
    encoder = base.get_encoder() if base.config.is_encoder_decoder else base
    if hasattr(encoder, "pooler"):
        encoder.pooler = None
    return encoder


def hidden_states(encoder: Any, way: ForwardConfig, pad: int, ids: Tensor) -> Tensor:
    """(rows, ids, width), from ids that are padded with `IGNORE_INDEX`."""
    if not has_fast_path(encoder):
        states: Tensor = encoder(**inputs_from_padded(ids, pad))[0]
        return states
    layout, stack = PackedBatch(ids != IGNORE_INDEX), describe_stack(encoder, partial(trainable, way.dtype))
    return layout.unpack(way.encode(stack, layout, ids.clamp(min=0)))


def verify_encoder(encoder: Any, pad: int) -> None:
    """Call it once the encoder has its weights and its device."""

    def trial_states() -> Tensor:
        ids = trial_ids(encoder, 0)
        return hidden_states(encoder, ForwardConfig(torch.float32), pad, ids)[ids != IGNORE_INDEX]

    verify(encoder, trial_states)


def batch_tokens(network: nn.Module) -> int:
    return _BATCH_TOKENS if next(network.parameters()).device.type == "cpu" else _GPU_BATCH_TOKENS


def untrained_base(folder: Path) -> Any:
    """A model of the kind that `save_network` noted, to build the network on before its weights are loaded."""
    config = read_config(folder)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModel
    return kind.from_config(config, trust_remote_code=False)


def save_network(folder: Path, network: nn.Module, config: Any, tokenizer: Any) -> None:
    with new_folder(folder) as new:
        config.save_pretrained(new)
        tokenizer.save_pretrained(new)
        save_model(network, str(new / WEIGHTS))
