"""The fast forward pass for encoder-decoder models, used in both training and decoding.

It computes what transformers does, with three differences. On a CPU, linear layers skip padding. Each row may be at its
own position. On a GPU nothing waits for a result, so that a CUDA graph can capture it.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sagkit.engine.families import Attention, FeedForward, Function, Stack
from sagkit.engine.kv_cache import KeysAndValues, KVCache
from sagkit.models.batches import round_up
from sagkit.models.device import IS_X86, VECTOR_WIDTH

_Sublayers = list[tuple[Function, Function]]  # Each norm with the attention or feed-forward block that it goes with.

# oneDNN compiles a kernel for each new shape.
TOKEN_COUNT_MULTIPLE = 16


def is_cpu(device: torch.device) -> bool:
    """Return whether this is a CPU, where time depends on the token count and not on kernel launches."""
    return device.type == "cpu"


def uses_kernels(device: torch.device, *widths: int) -> bool:
    """Return whether sagkit's compiled kernels run here, on vectors of these `widths`. SAGKIT_KERNELS=0 forbids it."""
    is_allowed = IS_X86 and is_cpu(device) and os.environ.get("SAGKIT_KERNELS") != "0"
    return is_allowed and all(width % VECTOR_WIDTH == 0 for width in widths)


class PackedBatch:
    """Converts between a padded batch, (rows, width, ...), and its packed tokens, (tokens, ...).

    On a CPU packing drops nearly all padding. Elsewhere it keeps it, so that shapes repeat.
    """

    def __init__(self, real: Tensor) -> None:
        self.real = real  # (rows, width)
        self._places = None
        if is_cpu(real.device):
            count = round_up(int(real.sum()), TOKEN_COUNT_MULTIPLE)
            if count < real.numel():
                self._places = (~real).flatten().argsort(stable=True)[:count]

    def starts(self) -> Tensor:
        """Return the index of each row's first token among the packed ones."""
        counts = self.real.sum(1)
        return torch.arange(len(counts)) * self.real.shape[1] if self._places is None else counts.cumsum(0) - counts

    def spans(self, cache: KVCache) -> Tensor:
        """For each row with tokens: its slot in the `cache`, its first packed token, their count, and its position."""
        counts = self.real.sum(1)
        return torch.stack([cache.rows[:, 0], self.starts(), counts, cache.positions[:, 0]], 1)[counts > 0]

    def pack(self, grid: Tensor) -> Tensor:
        tokens = grid.flatten(0, 1)
        return tokens if self._places is None else tokens.index_select(0, self._places)

    def unpack(self, tokens: Tensor) -> Tensor:
        if self._places is not None:
            tokens = tokens.new_zeros(self.real.numel(), *tokens.shape[1:]).index_add_(0, self._places, tokens)
        return tokens.view(*self.real.shape, *tokens.shape[1:])

    def heads(self, tokens: Tensor, count: int) -> Tensor:
        """Unpack `tokens` and split them into attention heads: (rows, heads, width, head width)."""
        return torch.unflatten(self.unpack(tokens), -1, (count, -1)).transpose(1, 2)


def dropout(values: Tensor, rate: float) -> Tensor:
    if not 0 < rate < 1 or not is_cpu(values.device):
        return nn.functional.dropout(values, rate)
    # On a CPU, torch draws one number for each element in turn. This takes 16 bits each, and is seeded from torch.
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
    draws = torch.from_numpy(words.view(np.int16)[: values.numel()]).view(values.shape)
    last_dropped = max(int(rate * 2**16), 1) - 2**15 - 1
    kept = draws.clamp_(last_dropped, last_dropped + 1).sub_(last_dropped)
    return values * kept.to(values.dtype).mul_(1 / (1 - rate))


def attention_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """An additive attention mask: 0 for the `visible` keys, and minus infinity for the rest."""
    return torch.full(visible.shape, -torch.inf, dtype=dtype, device=visible.device).masked_fill_(visible, 0)


@dataclass(frozen=True)
class ForwardConfig:
    """Options of a forward pass. Matrix products use `dtype`, and the residual stream keeps the weights' dtype."""

    dtype: torch.dtype
    training: bool = False
    gradient_checkpointing: bool = False

    @classmethod
    def for_decoding(cls, dtype: torch.dtype) -> "ForwardConfig":
        """The options of a network whose linear layers are in `dtype`. Those in int8 take and give fp32."""
        return cls(torch.float32 if dtype == torch.int8 else dtype)

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        return dropout(values, rate) if self.training and rate else values


def _attend(
    config: ForwardConfig,
    block: Attention,
    batch: PackedBatch,
    bias: Tensor,
    context: KeysAndValues | Callable[[Tensor, Tensor], KeysAndValues] | None,
    states: Tensor,
) -> Tensor:
    """Apply attention. `context` is the encoder's keys and values, or for self-attention a KV cache's update."""
    queries, *projected = (batch.heads(part, block.heads) for part in block.inputs(states))
    keys, values = context(*projected) if callable(context) else context or projected
    if is_cpu(queries.device):
        # Two plain products are faster than torch's fused kernel here, in bf16 several times.
        scores = ((queries if block.scale == 1 else queries * block.scale) @ keys.mT).add_(bias)
        mixed = config.dropout(scores.softmax(-1), block.dropout) @ values
    else:
        rate = block.dropout if config.training else 0.0
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, bias, rate, scale=block.scale)
    return block.output(batch.pack(mixed.transpose(1, 2).flatten(2)))[0]


def _feed_forward(config: ForwardConfig, block: FeedForward, states: Tensor) -> Tensor:
    inner, *gated = block.inputs(states)
    inner = block.activation(inner)
    return block.output(config.dropout(inner * gated[0] if gated else inner, block.dropout))[0]


def _run_layer(config: ForwardConfig, stack: Stack, sublayers: _Sublayers, states: Tensor) -> Tensor:
    for norm, block in sublayers:
        states = states + config.dropout(block(norm(states) if stack.norm_first else states), stack.dropout)
        states = states if stack.norm_first else norm(states)
    return states


def _run_stack(
    config: ForwardConfig, stack: Stack, batch: PackedBatch, ids: Tensor, positions: Tensor, attention: list[_Sublayers]
) -> Tensor:
    # Padding may lie past the last position that the model has.
    states = config.dropout(stack.embed(batch.pack(ids), batch.pack(positions * batch.real)), stack.dropout)
    for layer, sublayers in zip(stack.layers, attention, strict=True):
        feed_forward = layer.feed.norm, partial(_feed_forward, config, layer.feed)
        run = partial(_run_layer, config, stack, [*sublayers, feed_forward])
        states = checkpoint(run, states, use_reentrant=False) if config.gradient_checkpointing else run(states)
    return config.dropout(stack.last_norm(states), stack.last_dropout)


def _position_bias(config: ForwardConfig, stack: Stack, distances: Tensor, visible: Tensor) -> Tensor:
    bias = attention_bias(visible[:, None], config.dtype)  # (rows or 1, 1, queries or 1, keys)
    return bias if stack.bias is None else bias + stack.bias(distances).to(config.dtype).contiguous()


def encode(config: ForwardConfig, encoder: Stack, batch: PackedBatch, ids: Tensor) -> Tensor:
    """The packed hidden states, (tokens, width), of right-padded `ids`."""
    positions = torch.arange(ids.shape[1], device=ids.device)[None]
    bias = _position_bias(config, encoder, positions[:, None] - positions[..., None], batch.real[:, None])
    blocks = [layer.attention for layer in encoder.layers]
    attention: list[_Sublayers] = [
        [(block.norm, partial(_attend, config, block, batch, bias, None))] for block in blocks
    ]
    return _run_stack(config, encoder, batch, ids.clamp(min=0), positions, attention)


def cross_keys(config: ForwardConfig, decoder: Stack, batch: PackedBatch, states: Tensor) -> Iterator[KeysAndValues]:
    """Each decoder layer's cross-attention keys and values, from the encoder's `states`."""
    states = states.to(config.dtype)
    for layer in decoder.layers:
        assert layer.cross is not None and layer.cross.memory is not None
        keys, values = layer.cross.memory(states)
        yield batch.heads(keys, layer.cross.heads), batch.heads(values, layer.cross.heads)


def decode(
    config: ForwardConfig,
    decoder: Stack,
    batch: PackedBatch,
    ids: Tensor,
    cross: Sequence[KeysAndValues],
    cross_bias: Tensor,
    cache: KVCache | None = None,
) -> Tensor:
    """The packed hidden states of `ids`. They start at position 0, or at the `cache`'s positions."""
    positions = torch.arange(ids.shape[1], device=ids.device)[None] if cache is None else cache.positions
    keys = positions if cache is None else torch.arange(cache.length, device=ids.device)[None]
    distances = keys[:, None] - positions[..., None]  # (rows or 1, queries, keys)
    bias = _position_bias(config, decoder, distances, distances <= 0)
    attention: list[_Sublayers] = []
    for number, layer in enumerate(decoder.layers):
        assert layer.cross is not None
        update = None if cache is None else partial(cache.update, number)
        to_self = partial(_attend, config, layer.attention, batch, bias, update)
        to_encoder = partial(_attend, config, layer.cross, batch, cross_bias, cross[number])
        attention.append([(layer.attention.norm, to_self), (layer.cross.norm, to_encoder)])
    return _run_stack(config, decoder, batch, ids, positions, attention)
