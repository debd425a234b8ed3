"""The fast forward pass for decoder-only models: Llama, Mistral, Qwen2, Qwen3 and StarCoder2.

Linear layers skip padding, and the last layer's MLP runs only at the positions whose logits are needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sagkit.engine.families import Linears, Prepare
from sagkit.engine.forward import ForwardConfig, PackedBatch, attention_bias, is_cpu, uses_kernels
from sagkit.engine.kv_cache import KeysAndValues, KVCache

Rotation = tuple[Tensor, Tensor]
# On a CPU two plain products are faster than torch's fused kernel, but their memory grows with the width's square.
_PLAIN_ATTENTION_WIDTH = 1024


def has_kernels(model: Any) -> bool:
    """Whether sagkit's CPU kernels suit this model, which has a fast path. They need RMSNorm and SwiGLU."""
    if not (hasattr(config := model.config, "rms_norm_eps") and config.hidden_act == "silu"):
        return False
    head_width = model.base_model.layers[0].self_attn.head_dim
    return uses_kernels(model.device, config.hidden_size, config.intermediate_size, head_width)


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

    def project(self, rotation: Rotation, states: Tensor) -> list[Tensor]:
        """Return the queries, keys and values after RoPE, each (tokens, heads, head width)."""
        attention, (cosines, sines) = self.module.self_attn, rotation
        parts = [
            torch.unflatten(part, -1, (-1, attention.head_dim))
            for part in self.inputs(self.module.input_layernorm(states))
        ]
        for at, name in enumerate(("q_norm", "k_norm")):
            part = getattr(attention, name)(parts[at]) if hasattr(attention, name) else parts[at]
            parts[at] = torch.addcmul(part * cosines, part.roll(attention.head_dim // 2, -1), sines).to(parts[2].dtype)
        return parts

    def attend(self, config: ForwardConfig, batch: PackedBatch, parts: Sequence[Tensor]) -> Tensor:
        """Apply causal self-attention. Padding is on the right, so the causal mask hides it."""
        rate = self.module.self_attn.attention_dropout if config.training else 0.0
        queries, keys, values = (batch.unpack(part).transpose(1, 2) for part in parts)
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
        self, config: ForwardConfig, batch: PackedBatch, rotation: Rotation, kept: Tensor | None, states: Tensor
    ) -> Tensor:
        mixed = self.attend(config, batch, self.project(rotation, states))
        if kept is not None:
            states, mixed = (batch.unpack(part).flatten(0, 1).index_select(0, kept) for part in (states, mixed))
        return self.finish(config, states, mixed)


class _CachedAttention:
    """Grouped-query attention over the KV cache. Query heads are stacked, so each key head is read once.

    On a CPU each row attends separately, because padding costs more there than the extra calls do.
    """

    def __init__(self, config: ForwardConfig, batch: PackedBatch, cache: KVCache, groups: int) -> None:
        self._batch, self._cache, self._groups = batch, cache, groups
        self._places = batch.pack(cache.rows.expand_as(cache.positions)), batch.pack(cache.positions)
        self._rows: list[tuple[int, slice, int, Tensor | None]] = []
        if not is_cpu(cache.positions.device):
            visible = torch.arange(cache.length, device=cache.positions.device) <= cache.positions[..., None]
            self._bias = attention_bias(visible, config.dtype).repeat_interleave(groups, 1)[:, None]
            return
        for slot, start, count, first in batch.spans(cache).tolist():
            bias = torch.full((count, first + count), -torch.inf, dtype=config.dtype).triu_(first + 1)
            stacked = slice(start * groups, (start + count) * groups)
            self._rows.append((slot, stacked, first + count, bias.repeat_interleave(groups, 0) if count > 1 else None))

    def __call__(self, layer: int, queries: Tensor, *new: Tensor) -> Tensor:
        """Cache the `new` keys and values, and attend. All inputs are packed: (tokens, heads, head width)."""
        keys, values = self._cache.update_at(layer, self._places, *new)  # (rows, key heads, keys, head width)
        queries = torch.unflatten(queries, 1, (-1, self._groups))
        if not self._rows:
            stacked = self._batch.unpack(queries).transpose(1, 2).flatten(2, 3) * queries.shape[-1] ** -0.5
            mixed = (stacked @ keys.mT).add_(self._bias).softmax(-1) @ values
            return self._batch.pack(torch.unflatten(mixed, 2, (-1, self._groups)).transpose(1, 2).flatten(2))
        stacked = queries.transpose(0, 1).flatten(1, 2)[None]  # (1, key heads, tokens * groups, head width)
        mixed = torch.zeros_like(stacked)
        for slot, span, length, bias in self._rows:
            mixed[:, :, span] = nn.functional.scaled_dot_product_attention(
                stacked[:, :, span], keys[slot : slot + 1, :, :length], values[slot : slot + 1, :, :length], bias
            )
        return torch.unflatten(mixed[0], 1, (-1, self._groups)).transpose(0, 1).flatten(1)


class CausalNetwork:
    """A decoder-only network that runs a transformers model's own modules, which are still trained and saved."""

    # The cache's keys can be copied only in blocks of this many.
    key_block = 1

    def __init__(self, model: Any, prepare: Prepare) -> None:
        self._base, self._head = model.base_model, prepare(model.lm_head)
        self.layers = [_Layer.of(layer, prepare) for layer in self._base.layers]

    def _embed(
        self,
        config: ForwardConfig,
        batch: PackedBatch,
        ids: Tensor,
        positions: Tensor,
        dtype: torch.dtype | None = None,
    ) -> tuple[Tensor, Rotation]:
        states = self._base.embed_tokens(batch.pack(ids).clamp(min=0)).to(dtype=dtype)
        cosines, sines = (part[0, :, None] for part in self._base.rotary_emb(states, batch.pack(positions)[None]))
        half = sines.shape[-1] // 2
        rotation = cosines, torch.cat([-sines[..., :half], sines[..., half:]], -1)
        return config.dropout(states, getattr(self._base, "embedding_dropout", 0.0)), rotation

    def _embed_from_start(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor) -> tuple[Tensor, Rotation]:
        return self._embed(config, batch, ids, torch.arange(ids.shape[1], device=ids.device).expand_as(ids))

    def logits(self, states: Tensor) -> Tensor:
        return self._head(states)[0]

    def states(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, kept: Tensor) -> Tensor:
        """Return the last hidden states, (tokens, width), at the indices `kept` of the flattened `ids`."""
        states, rotation = self._embed_from_start(config, batch, ids)
        for layer in self.layers:
            run = partial(layer.run, config, batch, rotation, kept if layer is self.layers[-1] else None)
            states = checkpoint(run, states, use_reentrant=False) if config.gradient_checkpointing else run(states)
        normed: Tensor = self._base.norm(states)
        return normed

    def context(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor) -> Iterator[KeysAndValues]:
        """Prefill: yield each layer's keys and values for the prompts."""
        states, rotation = self._embed_from_start(config, batch, ids)
        for layer in self.layers:
            parts = layer.project(rotation, states)
            yield batch.unpack(parts[1]).transpose(1, 2), batch.unpack(parts[2]).transpose(1, 2)
            if layer is not self.layers[-1]:
                states = layer.finish(config, states, layer.attend(config, batch, parts))

    def step(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, cache: KVCache, *_: Tensor) -> Tensor:
        """Run one decoding step and return its last hidden states. The `cache` already holds the prompts' keys."""
        states, rotation = self._embed(config, batch, ids, cache.positions)
        sizes = self._base.config
        attend = _CachedAttention(config, batch, cache, sizes.num_attention_heads // sizes.num_key_value_heads)
        for number, layer in enumerate(self.layers):
            states = layer.finish(config, states, attend(number, *layer.project(rotation, states)))
        normed: Tensor = self._base.norm(states)
        return normed
