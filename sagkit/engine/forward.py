"""The forward pass of a described stack, for training and drafting alike.

It computes what transformers does. But on a CPU its linear layers never see padding, each row may be at its own
position, and on a GPU it never waits for a result, so that a CUDA graph can hold it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from sagkit.engine.families import Attention, FeedForward, Function, Layer, Stack
from sagkit.models.batches import round_up

Pair = tuple[Tensor, Tensor]
# Takes a layer's new keys and values, and gives all that its queries may look at.
Remember = Callable[[Tensor, Tensor], Pair]

# oneDNN compiles a kernel for each new shape.
_TOKENS_A_SHAPE = 16
# cuDNN's attention is left out, since it too is compiled for each new shape.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def is_cpu(device: torch.device) -> bool:
    """A CPU pays for each token, and any other device for each launch and each new shape."""
    return device.type == "cpu"


def _same_attention() -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
    """A checkpoint's two contexts. The backward pass recomputes a layer after the forward pass's block has ended."""
    return nullcontext(), sdpa_kernel(_ATTENTION)


class PackedBatch:
    """Moves between a padded grid, (rows, width, ...), and a list of its tokens, (tokens, ...).

    On a CPU the list leaves out nearly all padding. Elsewhere it has it all, so that shapes repeat.
    """

    def __init__(self, real: Tensor) -> None:
        self.real = real  # (rows, width)
        self._places = None
        if is_cpu(real.device):
            count = round_up(int(real.sum()), _TOKENS_A_SHAPE)
            if count < real.numel():
                self._places = (~real).flatten().argsort(stable=True)[:count]

    def pack(self, grid: Tensor) -> Tensor:
        tokens = grid.flatten(0, 1)
        return tokens if self._places is None else tokens.index_select(0, self._places)

    def unpack(self, tokens: Tensor) -> Tensor:
        if self._places is not None:
            tokens = tokens.new_zeros(self.real.numel(), *tokens.shape[1:]).index_add_(0, self._places, tokens)
        return tokens.view(*self.real.shape, *tokens.shape[1:])

    def heads(self, tokens: Tensor, count: int) -> Tensor:
        """(rows, heads, width, head width)."""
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


def hidden(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to attention scores, so that only the `visible` keys count."""
    return torch.full(visible.shape, -torch.inf, dtype=dtype, device=visible.device).masked_fill_(visible, 0)


@dataclass(frozen=True)
class ForwardConfig:
    """How to run a stack. `dtype` is that of its products; the sum that runs through the layers stays fp32."""

    dtype: torch.dtype
    training: bool = False
    recompute: bool = False

    def _dropped(self, values: Tensor, rate: float) -> Tensor:
        return dropout(values, rate) if self.training and rate else values

    def _attend(self, own: Attention, layout: PackedBatch, queries: Tensor, pair: Pair, bias: Tensor) -> Tensor:
        queries, (keys, values) = layout.heads(queries, own.heads), pair
        if is_cpu(queries.device):
            # Two plain products are faster than torch's fused kernel here, in bf16 several times.
            scores = ((queries if own.scale == 1 else queries * own.scale) @ keys.mT).add_(bias)
            mixed = self._dropped(scores.softmax(-1), own.dropout) @ values
        else:
            rate = own.dropout if self.training else 0.0
            mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, bias, rate, scale=own.scale)
        return own.output(layout.pack(mixed.transpose(1, 2).flatten(2)))[0]

    def _own(
        self, own: Attention, layout: PackedBatch, bias: Tensor, remember: Remember | None, states: Tensor
    ) -> Tensor:
        queries, keys, values = own.inputs(states)
        pair = layout.heads(keys, own.heads), layout.heads(values, own.heads)
        return self._attend(own, layout, queries, remember(*pair) if remember else pair, bias)

    def _cross(self, own: Attention, layout: PackedBatch, bias: Tensor, pair: Pair, states: Tensor) -> Tensor:
        return self._attend(own, layout, own.inputs(states)[0], pair, bias)

    def _feed(self, own: FeedForward, states: Tensor) -> Tensor:
        inner, *gated = own.inputs(states)
        inner = own.activation(inner)
        return own.output(self._dropped(inner * gated[0] if gated else inner, own.dropout))[0]

    def _layer(self, stack: Stack, parts: Sequence[tuple[Function, Function]], states: Tensor) -> Tensor:
        for norm, work in parts:
            states = states + self._dropped(work(norm(states) if stack.norm_first else states), stack.dropout)
            states = states if stack.norm_first else norm(states)
        return states

    def _run(
        self,
        stack: Stack,
        layout: PackedBatch,
        ids: Tensor,
        positions: Tensor,
        parts: Callable[[int, Layer], Sequence[tuple[Function, Function]]],
    ) -> Tensor:
        # Padding may lie past the last position that the model has.
        embedded = stack.embed(layout.pack(ids), layout.pack(positions * layout.real))
        states = self._dropped(embedded, stack.dropout)
        with sdpa_kernel(_ATTENTION):
            for number, layer in enumerate(stack.layers):
                work = partial(
                    self._layer, stack, [*parts(number, layer), (layer.feed.norm, partial(self._feed, layer.feed))]
                )
                if self.recompute:
                    states = checkpoint(work, states, use_reentrant=False, context_fn=_same_attention)
                else:
                    states = work(states)
        return self._dropped(stack.last_norm(states), stack.last_dropout)

    def _bias(self, stack: Stack, distances: Tensor, visible: Tensor) -> Tensor:
        bias = hidden(visible[:, None], self.dtype)  # (rows or 1, 1, queries or 1, keys)
        return bias if stack.bias is None else bias + stack.bias(distances).to(self.dtype).contiguous()

    def encode(self, stack: Stack, layout: PackedBatch, ids: Tensor) -> Tensor:
        """The states of `layout`'s tokens, from `ids` that are padded at the end."""
        positions = torch.arange(ids.shape[1], device=ids.device)[None]
        bias = self._bias(stack, positions[:, None] - positions[..., None], layout.real[:, None])

        def parts(_: int, layer: Layer) -> Sequence[tuple[Function, Function]]:
            return [(layer.attention.norm, partial(self._own, layer.attention, layout, bias, None))]

        return self._run(stack, layout, ids, positions, parts)

    def memory(self, decoder: Stack, layout: PackedBatch, states: Tensor) -> Iterator[Pair]:
        """The keys and values that each layer of `decoder` makes of the encoder's `states`."""
        states = states.to(self.dtype)
        for layer in decoder.layers:
            assert layer.cross is not None and layer.cross.memory is not None
            keys, values = layer.cross.memory(states)
            yield layout.heads(keys, layer.cross.heads), layout.heads(values, layer.cross.heads)

    def decode(
        self,
        stack: Stack,
        layout: PackedBatch,
        ids: Tensor,
        memory: Sequence[Pair],
        memory_bias: Tensor,
        past: tuple[Tensor, int, Sequence[Remember]] | None = None,
    ) -> Tensor:
        """The states of `layout`'s tokens.

        `past` has the position of each row's first id, the number of keys that are remembered, and what does so.
        """
        positions = torch.arange(ids.shape[1], device=ids.device)[None]
        keys = positions
        remember: Sequence[Remember | None] = [None] * len(stack.layers)
        if past is not None:
            positions, keys, remember = (
                positions + past[0][:, None],
                torch.arange(past[1], device=ids.device)[None],
                past[2],
            )
        distances = keys[:, None] - positions[..., None]  # (rows or 1, queries, keys)
        bias = self._bias(stack, distances, distances <= 0)

        def parts(number: int, layer: Layer) -> Sequence[tuple[Function, Function]]:
            assert layer.cross is not None
            return [
                (layer.attention.norm, partial(self._own, layer.attention, layout, bias, remember[number])),
                (layer.cross.norm, partial(self._cross, layer.cross, layout, memory_bias, memory[number])),
            ]

        return self._run(stack, layout, ids, positions, parts)
