"""The network used for decoding, encoder-decoder or decoder-only, with prepacked weights if memory allows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import psutil
import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

from sagkit.engine.causal import CausalNetwork, has_kernels
from sagkit.engine.families import Prepare, describe_model
from sagkit.engine.forward import ForwardConfig, PackedBatch, attention_bias, cross_keys, decode, encode
from sagkit.engine.kv_cache import KeysAndValues, KVCache
from sagkit.engine.linear import frozen, uncopied
from sagkit.models.device import spare_memory
from sagkit.models.quantization import is_quantized

_WATCHED_WEIGHTS = 31
# The largest share of the free memory that a copy of the weights may take from the KV cache and the activations.
_COPY_SHARE = 0.25


class Seq2SeqNetwork:
    """An encoder-decoder with `CausalNetwork`'s interface. Its context is the cross-attention keys and values."""

    key_block = 1

    def __init__(self, model: Any, prepare: Prepare) -> None:
        self._network = describe_model(model, prepare)
        self.layers = self._network.decoder.layers

    def context(self, config: ForwardConfig, batch: PackedBatch, ids: Tensor) -> Iterator[KeysAndValues]:
        return cross_keys(config, self._network.decoder, batch, encode(config, self._network.encoder, batch, ids))

    def logits(self, states: Tensor) -> Tensor:
        return self._network.logits(states)

    def states(
        self, config: ForwardConfig, source: PackedBatch, ids: Tensor, target: PackedBatch, shifted: Tensor
    ) -> Tensor:
        """Return the decoder's last hidden states, (tokens, width), for the right-`shifted` labels."""
        cross, bias = list(self.context(config, source, ids)), attention_bias(source.real[:, None, None], config.dtype)
        return decode(config, self._network.decoder, target, shifted, cross, bias)

    def step(
        self, config: ForwardConfig, batch: PackedBatch, ids: Tensor, cache: KVCache, context: Tensor, bias: Tensor
    ) -> Tensor:
        cross = [(keys, values) for keys, values in context]
        return decode(config, self._network.decoder, batch, ids, cross, bias, cache)


DecodingNetwork = CausalNetwork | Seq2SeqNetwork
_cached_networks: WeakKeyDictionary[Any, tuple[object, DecodingNetwork]] = WeakKeyDictionary()


def _weights_signature(model: Any, dtype: torch.dtype) -> object:
    """Identify the current weights. A write through `.data` leaves `_version` alone, so values are sampled too."""
    weights = list(model.parameters())
    samples = torch.cat([weight.flatten()[:: weight.numel() // _WATCHED_WEIGHTS + 1] for weight in weights])
    return dtype, [(weight.data_ptr(), weight._version) for weight in weights], samples.tolist()


def _network(model: Any, dtype: torch.dtype) -> DecodingNetwork:
    kind: Callable[[Any, Prepare], DecodingNetwork]
    kind = Seq2SeqNetwork if model.config.is_encoder_decoder else CausalNetwork
    if has_kernels(model):
        from sagkit.engine.fused import FusedNetwork  # numba is slow to import.

        kind = partial(FusedNetwork, dtype=dtype)
    if dtype == torch.int8:
        return kind(model, partial(frozen, dtype))
    # A CPU's free memory varies by the minute, so its total is used to keep the rounding reproducible.
    room = psutil.virtual_memory().total if (spare := spare_memory(model.device)) is None else spare
    if not is_quantized(model) and model.num_parameters() * dtype.itemsize <= _COPY_SHARE * room:
        try:
            return kind(model, partial(frozen, dtype))
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
    return kind(model, partial(uncopied, dtype))


def decoding_network(model: Any, dtype: torch.dtype, *, keep: bool) -> DecodingNetwork:
    """Return the network for decoding. With `keep`, it is cached until the weights change."""
    state = _weights_signature(model, dtype)
    if model not in _cached_networks or _cached_networks[model][0] != state:
        _cached_networks.pop(model, None)
        _cached_networks[model] = state, _network(model, dtype)
    return (_cached_networks[model] if keep else _cached_networks.pop(model))[1]
