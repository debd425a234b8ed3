"""Speculative decoding, greedy or sampled, in batches that drop each row as it ends.

A step verifies several speculative tokens in one pass, and accepts those that the model would have written, so outputs
equal `model.generate`'s. Code mostly repeats its draft or itself, so many are accepted.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sagkit.engine.continuation import Continuation
from sagkit.engine.cuda_graphs import CudaGraphs, uses_cuda_graphs
from sagkit.engine.forward import ForwardConfig, PackedBatch, is_cpu
from sagkit.engine.kv_cache import KVCache, cache_dtype
from sagkit.engine.logits import likeliest
from sagkit.engine.networks import DecodingNetwork, decoding_network
from sagkit.engine.prefill import ALIGNMENT, prefill
from sagkit.engine.prefix_sharing import SharedPrefixes
from sagkit.engine.sampling import Sampler
from sagkit.engine.speculation import NGRAM, lookup_text, speculate
from sagkit.models.batches import round_up, run_in_batches
from sagkit.models.device import inference, spare_memory

# Bounds a batch's cache even if no row ends early: 1 GB for t5-small in fp32. A GPU gives it a share of what is spare.
_CACHE_TOKENS, _CACHE_SHARE = 40960, 0.3
_CAUSAL_CACHE_BYTES = 2 * 2**30
# The most tokens that a step verifies: for one row, and for the batch.
_SPAN, _STEP_TOKENS, _GPU_STEP_TOKENS = 16, 512, 4096
# Up to this many tokens a step are free on a CPU, where reading the weights takes most of the time.
_FREE_TOKENS = 32
# A row speculates on as many tokens as have just matched, less a margin; or on a fixed number if the whole n-gram did.
_MARGIN, _FULL_MATCH_TOKENS = 1, 8
_FIRST_KEYS = 64
# A new shape is slow on a GPU, so finished rows stay in the batch until only a third are still decoding.
_GPU_SHRINK_FACTOR, _GPU_LEAST_ROWS = 3, 32


def keeps_slots(model: Any) -> bool:
    """Whether the cache is preallocated, and a row keeps its place in it. Only such rows can share a prefix.

    Elsewhere attention reads the whole cache, so it grows as needed and drops the rows that end.
    """
    return not model.config.is_encoder_decoder and is_cpu(model.device)


class _Batch:
    """The decoding state of some rows, longest first. A step updates it in place, so a CUDA graph can replay it."""

    def __init__(
        self,
        model: Any,
        network: DecodingNetwork,
        config: ForwardConfig,
        rows: Sequence[Sequence[int]],
        hints: Sequence[Sequence[int]],
        sampler: Sampler | None = None,
        continuations: Sequence[Continuation] = (),
    ) -> None:
        settings, device = model.generation_config, model.device
        self._network, self._config, self._on_cpu = network, config, is_cpu(device)
        self._limit, self._sampler = settings.max_new_tokens, sampler
        self._ends = torch.tensor(settings.eos_token_id, device=device).view(-1)
        is_causal, prefixes = not model.config.is_encoder_decoder, [row.prefix for row in continuations]
        self._keeps_slots = keeps_slots(model)
        room = self._limit + _SPAN if self._keeps_slots else 0
        starts, self._offsets, self._cache, self._cross = prefill(model, network, config, rows, room)
        self._max_keys = round_up(max(map(len, rows)) * is_causal + self._limit + _SPAN, ALIGNMENT)
        self._text = lookup_text(rows, hints, starts, prefixes or [()] * len(rows), self._limit + _SPAN).to(device)
        self._start = self._text.shape[1] - self._limit - _SPAN - 1
        self._row_indices = torch.arange(len(rows), device=device)
        self._lengths = torch.zeros_like(self._row_indices)
        self._ended = torch.zeros_like(self._row_indices, dtype=torch.bool)
        self._draws = sampler and sampler.draws(self._limit + _SPAN, device)
        self._stops = [continuation.stop for continuation in continuations]
        self._shared = None
        if sampler and self._keeps_slots and not continuations:
            self._shared = SharedPrefixes(rows, network.key_block)
        if prefixes:
            self._read_prefixes(prefixes)

    def _read_prefixes(self, prefixes: Sequence[Sequence[int]]) -> None:
        """Fill the cache up to each prefix's last token, which the first step reads."""
        self._lengths += torch.tensor(list(map(len, prefixes)), device=self._text.device)
        width = max(map(len, prefixes))
        while (keys := int(self._offsets.max()) + width) > self._cache.shape[-2]:
            self._grow()
        places = torch.arange(width, device=self._text.device)
        ids = self._text[:, self._start : self._start + width].clamp(min=0).long()
        cache = KVCache(self._cache, self._offsets[:, None] + places, keys)
        self._network.step(self._config, PackedBatch(places < self._lengths[:, None]), ids, cache, *self._cross)

    def _span(self) -> int:
        return min(max((_STEP_TOKENS if self._on_cpu else _GPU_STEP_TOKENS) // len(self._row_indices), 2), _SPAN)

    def _speculate(self) -> tuple[Tensor, Tensor, int]:
        """Return the ids to verify, how many of them each row has, and the number of keys that they attend to."""
        ids, matched = speculate(self._text, self._start + self._lengths, self._span() - 1)
        left = (self._limit - self._lengths) * ~self._ended
        if not self._on_cpu:
            return ids, left, self._cache.shape[-2]
        # On a CPU each rejected token costs time, so a row speculates only as far as its match is long.
        counts = torch.where(matched < NGRAM, matched - _MARGIN, _FULL_MATCH_TOKENS)
        counts = counts.clamp(max(1, _FREE_TOKENS // len(ids)), ids.shape[1]).minimum(left)
        if self._shared:
            ids, counts = ids[self._shared.leaders], counts[self._shared.leaders]
        return ids[:, : int(counts.max())], counts, int((self._offsets + self._lengths + counts).max())

    def step(self) -> None:
        ids, counts, width = self._speculate()
        offsets = torch.arange(ids.shape[1], device=ids.device)
        batch, positions = PackedBatch(offsets < counts[:, None]), self._lengths[:, None] + offsets  # (rows, span)
        cache = KVCache(
            self._cache, self._offsets[:, None] + positions, width, self._row_indices if self._keeps_slots else None
        )
        run = PackedBatch(batch.real & self._shared.is_leader[:, None]) if self._shared else batch
        logits = self._network.logits(self._network.step(self._config, run, ids, cache, *self._cross))
        if self._sampler and self._draws is not None:
            draws = batch.pack(self._draws[self._row_indices[:, None], positions])
            sources = self._shared.token_sources(run, batch) if self._shared else None
            tokens = batch.unpack(self._sampler.choose(logits, draws, sources))
        else:
            tokens = batch.unpack(likeliest(logits))  # (rows, span)

        # A token is accepted if every speculative token before it was right. Later steps overwrite the rest.
        ends = (tokens[..., None] == self._ends).any(-1)
        accepted = (batch.real[:, 1:] & (tokens[:, :-1] == ids[:, 1:]) & ~ends[:, :-1]).cumprod(1).sum(1)
        self._text.scatter_(1, self._start + 1 + positions, tokens.int())
        self._lengths += (accepted + 1) * ~self._ended
        self._ended |= ends.gather(1, accepted[:, None])[:, 0] | (self._lengths == self._limit)
        if self._shared:
            last_tokens = tokens.gather(1, accepted[:, None])[:, 0]
            self._shared.split(self._cache, self._row_indices, self._offsets + self._lengths, last_tokens, self._ended)

    def _remove_finished(self, live: int) -> dict[int, list[int]]:
        """Remove the finished rows by moving the last live ones into their places, and return their outputs."""
        ended = self._ended
        written, lengths = self._text[ended, self._start + 1 :].cpu().numpy(), self._lengths[ended].tolist()
        outputs = {row: written[at, : lengths[at]].tolist() for at, row in enumerate(self._row_indices[ended].tolist())}
        holes, movers = ended[:live].nonzero()[:, 0], (~ended[live:]).nonzero()[:, 0] + live

        def compact(tensor: Tensor, axis: int = 0) -> Tensor:
            if self._on_cpu:
                for hole, mover in zip(holes.tolist(), movers.tolist(), strict=True):
                    tensor.select(axis, hole).copy_(tensor.select(axis, mover))
            else:
                tensor.index_copy_(axis, holes, tensor.index_select(axis, movers))
            return tensor.narrow(axis, 0, live)

        if self._shared:
            self._shared.keep(compact(torch.arange(len(ended))))
        self._cross = list(map(compact, self._cross, (2, 0)))
        self._cache = self._cache if self._keeps_slots else compact(self._cache, 2)
        self._text, self._offsets = compact(self._text), compact(self._offsets)
        self._row_indices, self._lengths, self._ended = map(compact, (self._row_indices, self._lengths, ended))
        return outputs

    def _grow(self) -> None:
        had = self._cache.shape[-2]
        room = min(max(2 * had, _FIRST_KEYS), self._max_keys)
        self._cache = torch.nn.functional.pad(self._cache, (0, 0, 0, room - had))

    def _end_stopped_rows(self) -> None:
        written, lengths = self._text[:, self._start + 1 :].tolist(), self._lengths.tolist()
        rows = zip(self._row_indices.tolist(), written, lengths, strict=True)
        stopped = [self._stops[number](ids[:length]) for number, ids, length in rows]
        self._ended |= torch.tensor(stopped, device=self._ended.device)

    def outputs(self, graphs: CudaGraphs | None) -> list[list[int]]:
        outputs: dict[int, list[int]] = {}
        step: Callable[[], None] | None = None
        while rows := len(self._row_indices):
            ended, longest = torch.stack([self._ended.sum(), (self._offsets + self._lengths).max()]).tolist()
            live = rows - ended
            should_remove = self._on_cpu or not live or rows >= _GPU_SHRINK_FACTOR * max(live, _GPU_LEAST_ROWS)
            if ended and should_remove:
                outputs |= self._remove_finished(live)
                step = None
            elif longest + _SPAN > self._cache.shape[-2]:
                self._grow()
                step = None
            elif graphs and not graphs.warm:
                graphs.warm_up(self.step)
            else:
                step = step or (graphs.capture(self.step) if graphs else self.step)
                step()
            if self._stops and len(self._row_indices):
                self._end_stopped_rows()
        return [outputs[number] for number in range(len(outputs))]


def cache_budget(model: Any, network: DecodingNetwork, dtype: torch.dtype) -> int:
    """Return how many tokens a batch's KV cache may hold."""
    config = model.config
    heads = config.num_attention_heads if config.is_encoder_decoder else config.num_key_value_heads
    head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    token_bytes = 2 * len(network.layers) * heads * head_width * cache_dtype(dtype).itemsize
    if (spare := spare_memory(model.device)) is not None:
        return int(_CACHE_SHARE * spare / token_bytes)
    return _CACHE_TOKENS if config.is_encoder_decoder else int(_CAUSAL_CACHE_BYTES / token_bytes)


def greedy(
    model: Any,
    rows: Sequence[Sequence[int]],
    hints: Sequence[Sequence[int]],
    dtype: torch.dtype,
    sampler: Sampler | None = None,
    continuations: Sequence[Continuation] = (),
) -> list[list[int]]:
    """Return each row's output ids, for a `model` with a fast path. They end in EOS unless truncated.

    A row's hint is a likely output to take speculative tokens from, and may be empty. It changes only the speed.
    """
    is_finished = not model.training
    with inference(model):
        network, config = decoding_network(model, dtype, keep=is_finished), ForwardConfig.for_decoding(dtype)
        # Top-p sampling branches on the logits, which a graph cannot.
        has_graphs = uses_cuda_graphs(model.device) and not (sampler and sampler.top_p < 1)

        def work(numbers: list[int]) -> list[list[int]]:
            own_rows, own_hints = [rows[n] for n in numbers], [hints[n] for n in numbers]
            continued = [continuations[number] for number in numbers] if continuations else []
            batch = _Batch(model, network, config, own_rows, own_hints, sampler and sampler.of_rows(numbers), continued)
            return batch.outputs(CudaGraphs() if has_graphs else None)

        lengths = [len(row) + model.generation_config.max_new_tokens for row in rows]
        return run_in_batches("drafting", work, lengths, cache_budget(model, network, dtype))
