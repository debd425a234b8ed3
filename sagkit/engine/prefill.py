"""The prefill step: compute the prompts' keys and values before decoding starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sagkit.engine.forward import ForwardConfig, PackedBatch, attention_bias, is_cpu
from sagkit.engine.networks import DecodingNetwork
from sagkit.models.batches import IGNORE_INDEX, batches_by_length, padded, round_up

ALIGNMENT = 16
_TOKENS, _GPU_TOKENS = 1024, 32768
_PROMPT_CACHE_BYTES = 2 * 2**30
Ids = tuple[int, ...]


@dataclass
class _PromptCache:
    contexts: dict[Ids, Tensor] = field(default_factory=dict)  # Each is (layers, 2, heads, ids, head width).
    room: int = _PROMPT_CACHE_BYTES


_prompt_cache: ContextVar[_PromptCache | None] = ContextVar("prompt_cache", default=None)


@contextmanager
def cached_prompts() -> Iterator[None]:
    """Cache each prompt's keys and values within the block. Use one model in it, and do not change its weights."""
    token = _prompt_cache.set(_PromptCache())
    try:
        yield
    finally:
        _prompt_cache.reset(token)


class Prefill(NamedTuple):
    """The state that decoding starts from. `cross` is an encoder-decoder's cross-attention keys, values and mask."""

    starts: list[int]  # The token that each row's first step reads.
    offsets: Tensor  # That token's position.
    cache: Tensor  # (layers, 2, rows, heads, keys, head width)
    cross: list[Tensor]


def _contexts(
    network: DecodingNetwork, config: ForwardConfig, rows: Sequence[Ids], device: torch.device
) -> Iterator[tuple[Ids, Tensor]]:
    """Yield each prompt with its keys and values. Prompts of similar length are batched, to save padding."""
    kept = _prompt_cache.get() or _PromptCache(room=0)
    new = [row for row in rows if row not in kept.contexts]
    yield from [(row, kept.contexts[row]) for row in rows if row in kept.contexts]
    for chunk in batches_by_length(list(map(len, new)), _TOKENS if is_cpu(device) else _GPU_TOKENS):
        width = round_up(len(new[chunk[0]]), 1 if is_cpu(device) else ALIGNMENT)
        ids = padded([new[at] for at in chunk], IGNORE_INDEX, device, width)
        parts = [part for layer in network.context(config, PackedBatch(ids != IGNORE_INDEX), ids) for part in layer]
        for at, contexts in zip(chunk, torch.unflatten(torch.stack(parts, 1), 1, (-1, 2)), strict=True):
            context = contexts[..., : round_up(len(new[at]), network.key_block), :]
            if context.nbytes <= kept.room:
                kept.contexts[new[at]], kept.room = context.clone(), kept.room - context.nbytes
            yield new[at], context


def prefill(
    model: Any, network: DecodingNetwork, config: ForwardConfig, rows: Sequence[Sequence[int]], room: int
) -> Prefill:
    """Prefill a KV cache that has `room` for that many more tokens. Equal prompts share one forward pass."""
    device, is_causal = model.device, not model.config.is_encoder_decoder
    places, stored = defaultdict(list), None
    for place, row in enumerate(rows):
        places[tuple(row)].append(place)
    for row, context in _contexts(network, config, list(places), device):
        if stored is None:
            layers, _, heads, _, head_width = context.shape
            keys = round_up(max(map(len, rows)) + room * is_causal, max(ALIGNMENT, network.key_block))
            shape = layers, 2, len(rows), heads, keys, head_width
            # On a CPU a causal row reads only the keys that it wrote, so the cache need not be zeroed.
            stored = context.new_empty(shape) if is_causal and is_cpu(device) else context.new_zeros(shape)
        for place in places[row]:
            stored[:, :, place, :, : context.shape[-2]] = context
    assert stored is not None
    lengths = torch.tensor(list(map(len, rows)), device=device)
    if is_causal:  # The first step reads the prompt's last token again.
        return Prefill([row[-1] for row in rows], lengths - 1, stored, [])
    visible = torch.arange(stored.shape[-2], device=device) < lengths[:, None]
    cache = stored.new_zeros(*stored.shape[:-2], room, stored.shape[-1])
    starts = [model.generation_config.decoder_start_token_id] * len(rows)
    return Prefill(starts, lengths * 0, cache, [stored, attention_bias(visible[:, None, None], config.dtype)])
