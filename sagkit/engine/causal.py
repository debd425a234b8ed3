"""sagkit's forward pass for Llama, Mistral, Qwen2, Qwen3 and StarCoder2.

Linear layers skip padding, and only the positions that are asked for go through the last layer's second half.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sagkit.engine.families import Linears, Prepare
from sagkit.engine.forward import ForwardConfig, PackedBatch, attention_bias, is_cpu
from sagkit.engine.kv_cache import KeysAndValues, KVCache

Rotation = tuple[Tensor, Tensor]
# On a CPU two plain products are faster than torch's fused kernel, but their memory grows with the width's square.
_PLAIN_ATTENTION_WIDTH = 1024
_BLOCK_ROWS = 8


@dataclass(frozen=True)
class _Layer:
    module: Any
    inputs: Linears
    output: Linears
    inner: Linears
    outer: Linears

    @classmethod
    def of(cls, module: Any, prepare: Prepare) -> "_Layer":
        attention, mlp = module.self_attn, module.mlp
        *inner, outer = (mlp.c_fc, mlp.c_proj) if hasattr(mlp, "c_fc") else (mlp.gate_proj, mlp.up_proj, mlp.down_proj)
        inputs = prepare(attention.q_proj, attention.k_proj, attention.v_proj)
        return cls(module, inputs, prepare(attention.o_proj), prepare(*inner), prepare(outer))

    def project(self, batch: PackedBatch, rotation: Rotation, states: Tensor) -> list[Tensor]:
        """Queries, keys and values, each (rows, heads, width, head width)."""
        attention, (cosines, sines) = self.module.self_attn, rotation
        parts = [
            torch.unflatten(part, -1, (-1, attention.head_dim))
            for part in self.inputs(self.module.input_layernorm(states))
        ]
        for at, name in enumerate(("q_norm", "k_norm")):
            part = getattr(attention, name)(parts[at]) if hasattr(attention, name) else parts[at]
            parts[at] = torch.addcmul(part * cosines, part.roll(attention.head_dim // 2, -1), sines).to(parts[2].dtype)
        return [batch.unpack(part).transpose(1, 2) for part in parts]

    def attend(self, config: ForwardConfig, batch: PackedBatch, parts: Sequence[Tensor]) -> Tensor:
        """Padding is on the right, so the causal mask hides it."""
        rate = self.module.self_attn.attention_dropout if config.training else 0.0
        queries, keys, values = parts
        (rows, heads, width, head_width), groups = queries.shape, queries.shape[1] // keys.shape[1]
        if is_cpu(queries.device) and width <= _PLAIN_ATTENTION_WIDTH:
            bias = queries.new_full((width, width), -torch.inf).triu_(1).repeat(groups, 1)
            scores = (queries.reshape(rows, -1, groups * width, head_width) * head_width**-0.5) @ keys.mT
            mixed = (config.dropout(scores.add_(bias).softmax(-1), rate) @ values).view(rows, heads, width, -1)
        else:
            keys, values = (part.repeat_interleave(groups, 1) for part in (keys, values))
            mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, dropout_p=rate, is_causal=True)
        return batch.pack(mixed.transpose(1, 2).flatten(2))

    def finish(self, config: ForwardConfig, states: Tensor, mixed: Tensor) -> Tensor:
        mlp = self.module.mlp
        rate = getattr(mlp, "residual_dropout", 0.0)
        states = states + config.dropout(self.output(mixed)[0], rate)
        inner, *gated = self.inner(self.module.post_attention_layernorm(states))
        inner = mlp.act_fn(inner) * gated[0] if gated else mlp.act(inner)
        return states + config.dropout(self.outer(inner)[0], rate)

    def run(
        self, config: ForwardConfig, batch: PackedBatch, rotation: Rotation, kept: PackedBatch | None, states: Tensor
    ) -> Tensor:
        mixed = self.attend(config, batch, self.project(batch, rotation, states))
        if kept:
            states, mixed = kept.pack(batch.unpack(states)), kept.pack(batch.unpack(mixed))
        return self.finish(config, states, mixed)


@dataclass(frozen=True)
class _Block:
    """Some rows of a decoding step, with the most queries and prompt keys that any of them has."""

    rows: slice
    span: int
    prompt_length: int
    bias: Tensor  # (rows, 1, stacked queries, the prompt's keys and then those written)

    def attend(self, queries: Tensor, prompt: Tensor, written: KeysAndValues) -> Tensor:
        """Query heads that share a key head are stacked, so that it is read once."""
        queries, length = queries[self.rows, :, : self.span], self.prompt_length
        prompt_keys, prompt_values = prompt[:, self.rows, :, :length]
        keys, values = (part[self.rows, :, : self.bias.shape[-1] - length] for part in written)
        stacked = queries.reshape(*keys.shape[:2], self.bias.shape[2], -1)
        weights = torch.cat([stacked @ prompt_keys.mT, stacked @ keys.mT], -1).add_(self.bias).softmax(-1)
        mixed: Tensor = (weights[..., :length] @ prompt_values).add_(weights[..., length:] @ values)
        return mixed.view(queries.shape)


def _blocks(batch: PackedBatch, cache: KVCache, prompt: Tensor, own: Tensor, groups: int) -> Iterator[_Block]:
    """On a CPU, a few rows each, so that one long row does not pad all. `prompt` and `own` are attention biases."""
    (count, span), length, keys = batch.real.shape, prompt.shape[-1], cache.length
    size = _BLOCK_ROWS if is_cpu(own.device) else count
    for rows in (slice(start, start + size) for start in range(0, count, size)):
        if is_cpu(own.device):
            span, length = int(batch.real[rows].sum(1).max()), int((prompt[rows] == 0).sum(-1).max())
            keys = int(cache.positions[rows][batch.real[rows]].max()) + 1
        bias = torch.cat([prompt[rows, ..., :length].expand(-1, -1, span, -1), own[rows, :, :span, :keys]], -1)
        yield _Block(rows, span, length, bias.repeat(1, 1, groups, 1))


class CausalNetwork:
    """It only refers to a transformers model's modules, so that model is still the one that is trained and saved."""

    def __init__(self, model: Any, prepare: Prepare) -> None:
        self._base, self._head = model.base_model, prepare(model.lm_head)
        self.layers = [_Layer.of(layer, prepare) for layer in self._base.layers]

    def _embed(
        self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, positions: Tensor
    ) -> tuple[Tensor, Rotation]:
        states = self._base.embed_tokens(batch.pack(ids).clamp(min=0))
        cosines, sines = (part[0, :, None] for part in self._base.rotary_emb(states, batch.pack(positions)[None]))
        half = sines.shape[-1] // 2
        rotation = cosines, torch.cat([-sines[..., :half], sines[..., half:]], -1)
        return config.dropout(states, getattr(self._base, "embedding_dropout", 0.0)), rotation

    def _from_start(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor) -> tuple[Tensor, Rotation]:
        return self._embed(config, batch, ids, torch.arange(ids.shape[1], device=ids.device).expand_as(ids))

    def logits(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, kept: PackedBatch) -> Tensor:
        """For training: (tokens, vocabulary), at the positions that are `kept`."""
        states, rotation = self._from_start(config, batch, ids)
        for layer in self.layers:
            run = partial(layer.run, config, batch, rotation, kept if layer is self.layers[-1] else None)
            states = checkpoint(run, states, use_reentrant=False) if config.gradient_checkpointing else run(states)
        return self._head(self._base.norm(states))[0]

    def context(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor) -> Iterator[KeysAndValues]:
        """The prefill: each layer's keys and values of the prompts."""
        states, rotation = self._from_start(config, batch, ids)
        for layer in self.layers:
            parts = layer.project(batch, rotation, states)
            yield parts[1], parts[2]
            if layer is not self.layers[-1]:
                states = layer.finish(config, states, layer.attend(config, batch, parts))

    def step(
        self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, context: Tensor, bias: Tensor, cache: KVCache
    ) -> Tensor:
        """The logits after `ids`, which follow the keys of `context` that `bias` shows, and those of `cache`."""
        states, rotation = self._embed(config, batch, ids, cache.positions + (bias == 0).sum(-1).view(-1, 1))
        own = attention_bias(torch.arange(cache.length, device=ids.device) <= cache.positions[..., None], config.dtype)
        groups = self._base.config.num_attention_heads // context.shape[3]
        blocks = list(_blocks(batch, cache, bias, own[:, None], groups))
        for number, (layer, prompt) in enumerate(zip(self.layers, context, strict=True)):
            queries, *new = layer.project(batch, rotation, states)
            written, mixed = cache.update(number, *new), torch.zeros_like(queries)
            queries = queries * queries.shape[-1] ** -0.5
            for block in blocks:
                mixed[block.rows, :, : block.span] = block.attend(queries, prompt, written)
            states = layer.finish(config, states, batch.pack(mixed.transpose(1, 2).flatten(2)))
        return self._head(self._base.norm(states))[0]
