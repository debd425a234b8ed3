"""The forward pass of an encoder with no head, for the reviewer and the retriever."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sagkit.engine.families import describe_stack, has_fast_path
from sagkit.engine.fast_path_check import probe_ids, verify_fast_path
from sagkit.engine.forward import ForwardConfig, PackedBatch, encode
from sagkit.engine.linear import trainable
from sagkit.models.batches import IGNORE_INDEX, inputs_from_padded
from sagkit.models.checkpoint import is_causal

_BATCH_TOKENS, _GPU_BATCH_TOKENS = 2048, 32768


def hidden_states(encoder: Any, config: ForwardConfig, pad: int, ids: Tensor) -> Tensor:
    """Return the last hidden states, (rows, ids, width), of ids that are padded with `IGNORE_INDEX`."""
    if not has_fast_path(encoder):
        options = {"use_cache": False} if is_causal(encoder.config) else {}
        states: Tensor = encoder(**inputs_from_padded(ids, pad), **options)[0]
        return states
    batch = PackedBatch(ids != IGNORE_INDEX)
    return batch.unpack(encode(config, describe_stack(encoder, partial(trainable, config.dtype)), batch, ids))


def verify_encoder(encoder: Any, pad: int) -> None:
    """Check the encoder's fast path against transformers, once its weights are loaded and on their device."""
    ids, config = probe_ids(encoder, 0), ForwardConfig(torch.float32)
    verify_fast_path(encoder, lambda: hidden_states(encoder, config, pad, ids)[ids != IGNORE_INDEX])


def batch_tokens(network: nn.Module) -> int:
    return _BATCH_TOKENS if next(network.parameters()).device.type == "cpu" else _GPU_BATCH_TOKENS
