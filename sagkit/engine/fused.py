"""Decoding a Llama-like model on a CPU, with everything between its linear layers in compiled kernels."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from sagkit.engine.attention_kernel import attend
from sagkit.engine.causal import CausalNetwork
from sagkit.engine.families import Prepare
from sagkit.engine.forward import ForwardConfig, PackedBatch
from sagkit.engine.kv_cache import KeysAndValues, KVCache, cache_dtype
from sagkit.engine.simd import LANES
from sagkit.engine.token_kernels import add_and_norm, swiglu
from sagkit.models.batches import round_up


class FusedNetwork(CausalNetwork):
    """A `CausalNetwork` for inference, of a model that `has_kernels`. Its residual stream is in fp32."""

    key_block = LANES

    def __init__(self, model: Any, prepare: Prepare, dtype: torch.dtype) -> None:
        super().__init__(model, prepare)
        self._sizes, self._cache_dtype = model.config, cache_dtype(dtype)
        self._head_width = self.layers[0].module.self_attn.head_dim
        norms = [module for module in self._base.modules() if hasattr(module, "variance_epsilon")]
        self._norm_weights = {norm: norm.weight.detach().float()[None] for norm in norms}

    def _add_and_norm(self, norm: Any, states: Tensor, added: Tensor) -> Tensor:
        normed = torch.empty_like(added)
        add_and_norm(states, added, self._norm_weights[norm], norm.variance_epsilon, normed)
        return normed

    def _run(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, cache: KVCache, *, ends: bool) -> Tensor:
        """Run every layer, and fill the `cache`. Unless it `ends` in hidden states, the last MLP is left out."""
        states, rotation = self._embed(config, batch, ids, cache.positions, torch.float32)
        cosines, sines = (part[:, 0].contiguous() for part in rotation)
        spans = batch.spans(cache)
        room = cache.layers[0].shape[-2]
        assert room % LANES == 0 and int(cache.positions[batch.real].max()) < room, "The kernel checks no bounds."
        added, threads = torch.zeros_like(states, dtype=config.dtype), torch.get_num_threads()
        for layer, stored in zip(self.layers, cache.layers, strict=True):
            module = layer.module
            parts = list(layer.inputs(self._add_and_norm(module.input_layernorm, states, added)))
            for at, name in enumerate(("q_norm", "k_norm")):
                if norm := getattr(module.self_attn, name, None):
                    heads = torch.unflatten(parts[at], 1, (-1, self._head_width))
                    parts[at] = norm(heads).flatten(1).to(config.dtype)
            mixed = torch.zeros(parts[0].shape, dtype=config.dtype)
            attend(*parts, cosines, sines, *stored, spans, mixed, threads)
            if not ends and layer is self.layers[-1]:
                return mixed
            normed = self._add_and_norm(module.post_attention_layernorm, states, layer.output(mixed)[0])
            gates, inputs = layer.inner(normed)
            swiglu(gates, inputs, inner := torch.empty(gates.shape, dtype=config.dtype))
            [added] = layer.outer(inner)
        return self._add_and_norm(self._base.norm, states, added)

    def context(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor) -> Iterator[KeysAndValues]:
        rows, width = ids.shape
        shape = len(self.layers), 2, rows, self._sizes.num_key_value_heads, round_up(width, LANES), self._head_width
        cache = KVCache(torch.empty(shape, dtype=self._cache_dtype), torch.arange(width).expand_as(ids), width)
        self._run(config, batch, ids, cache, ends=False)
        return ((keys, values) for keys, values in cache.layers)

    def step(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, cache: KVCache, *_: Tensor) -> Tensor:
        return self._run(config, batch, ids, cache, ends=True)
