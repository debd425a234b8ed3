"""Greedy decoding that checks several guessed tokens a step, and retires each row as it ends.

A guess is kept only where the model would have written it, so the outputs are those of `model.generate`. Code mostly
repeats its draft, last epoch's output or itself, so a step often writes many tokens for one reading of the cache.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sagkit.core.progress import progress
from sagkit.engine.cuda_graphs import CudaGraphs, uses_cuda_graphs
from sagkit.engine.families import Network, describe_model
from sagkit.engine.forward import ForwardConfig, PackedBatch, Pair, hidden, is_cpu
from sagkit.engine.linear import frozen
from sagkit.engine.speculation import CONTEXT, earlier_text, guess
from sagkit.models.batches import IGNORE_INDEX, batches_by_length, padded, round_up, run_in_batches
from sagkit.models.device import inference

# Bounds a batch's cache even if no row ends early: 1 GB for t5-small in fp32. A GPU gives it a share of its memory.
_CACHE_TOKENS, _CACHE_SHARE = 40960, 0.3
_ENCODER_TOKENS, _GPU_ENCODER_TOKENS = 1024, 32768
# The most tokens that a step checks: for one row, and for all.
_SPAN, _STEP_TOKENS, _GPU_STEP_TOKENS = 16, 512, 4096
# A CPU takes as long to read the weights as to multiply this many tokens by them.
_FREE_TOKENS = 32
# A row checks this many tokens fewer than have just matched, and this many once all of its context matches.
_DOUBT, _SURE = 1, 8
_FIRST_KEYS = 64
# A GPU pays for each new shape, so ended rows ride along until only one of this many is left.
_GPU_RETIREMENT, _GPU_LEAST_ROWS = 3, 32
_ALIGNMENT = 16


def _remember(cache: Tensor, rows: Tensor, positions: Tensor, width: int, keys: Tensor, values: Tensor) -> Pair:
    for kept, new in zip(cache, (keys, values), strict=True):  # (rows, heads, keys, head width)
        kept[rows, :, positions] = new.transpose(1, 2)
    return cache[0, :, :, :width], cache[1, :, :, :width]


class _Batch:
    """Rows, longest first, each at its own position. A step changes tensors in place, so a graph can repeat it."""

    def __init__(
        self,
        model: Any,
        network: Network,
        way: ForwardConfig,
        rows: Sequence[Sequence[int]],
        hints: Sequence[Sequence[int]],
    ) -> None:
        settings, device = model.generation_config, model.device
        self._network, self._way, self._on_cpu = network, way, is_cpu(device)
        self._end, self._limit = settings.eos_token_id, settings.max_new_tokens
        ids = padded(rows, IGNORE_INDEX, device, round_up(len(rows[0]), _ALIGNMENT))
        self._memory = self._encoded(rows, ids)  # (layers, 2, rows, heads, ids, head width)
        self._memory_bias = hidden((ids != IGNORE_INDEX)[:, None, None], way.dtype)
        self._cache = self._memory[..., :0, :]  # (layers, 2, rows, heads, keys, head width)
        self._text = earlier_text(rows, hints, settings.decoder_start_token_id, self._limit + _SPAN).to(device)
        self._start = self._text.shape[1] - self._limit - _SPAN - 1
        self._numbers = torch.arange(len(rows), device=device)
        self._lengths = torch.zeros_like(self._numbers)
        self._ended = torch.zeros_like(self._numbers, dtype=torch.bool)

    def _encoded(self, rows: Sequence[Sequence[int]], ids: Tensor) -> Tensor:
        """Rows are encoded a few at a time, so that little of it is padding."""
        memory, decoder = None, self._network.decoder
        for chunk in batches_by_length(rows, _ENCODER_TOKENS if self._on_cpu else _GPU_ENCODER_TOKENS):
            own, width = (
                slice(chunk[0], chunk[-1] + 1),
                round_up(len(rows[chunk[0]]), 1 if self._on_cpu else _ALIGNMENT),
            )
            layout = PackedBatch(ids[own, :width] != IGNORE_INDEX)
            states = self._way.encode(self._network.encoder, layout, ids[own, :width].clamp(min=0))
            for layer, (keys, values) in enumerate(self._way.memory(decoder, layout, states)):
                if memory is None:
                    memory = keys.new_zeros(
                        len(decoder.layers), 2, len(rows), keys.shape[1], ids.shape[1], keys.shape[3]
                    )
                memory[layer, 0, own, :, :width], memory[layer, 1, own, :, :width] = keys, values
        assert memory is not None
        return memory

    def _span(self) -> int:
        return min(max((_STEP_TOKENS if self._on_cpu else _GPU_STEP_TOKENS) // len(self._numbers), 2), _SPAN)

    def _guessed(self) -> tuple[Tensor, Tensor, int]:
        """The ids to check, how many of them each row has, and the number of keys that they look at."""
        ids, matched = guess(self._text, self._start + self._lengths, self._span() - 1)
        left = (self._limit - self._lengths) * ~self._ended
        if not self._on_cpu:
            return ids, left, self._cache.shape[-2]
        # On a CPU each wrong guess costs time, so a row guesses only as far as its match is long.
        counts = (
            torch.where(matched < CONTEXT, matched - _DOUBT, _SURE)
            .clamp(max(1, _FREE_TOKENS // len(ids)), ids.shape[1])
            .minimum(left)
        )
        return ids[:, : int(counts.max())], counts, int((self._lengths + counts).max())

    def step(self) -> None:
        ids, counts, width = self._guessed()
        offsets = torch.arange(ids.shape[1], device=ids.device)
        layout, positions = PackedBatch(offsets < counts[:, None]), self._lengths[:, None] + offsets  # (rows, span)
        rows = torch.arange(len(ids), device=ids.device)[:, None]
        remember = [partial(_remember, cache, rows, positions, width) for cache in self._cache]
        memory = [(keys, values) for keys, values in self._memory]
        past = (self._lengths, width, remember)
        states = self._way.decode(self._network.decoder, layout, ids, memory, self._memory_bias, past)
        tokens = layout.unpack(self._network.logits(states).max(-1).indices)  # (rows, span)

        # A token stands if every id before it was guessed right. Those after it are overwritten later.
        right = layout.real[:, 1:] & (tokens[:, :-1] == ids[:, 1:]) & (tokens[:, :-1] != self._end)
        kept = right.cumprod(1).sum(1)
        self._text.scatter_(1, self._start + 1 + positions, tokens.int())
        self._lengths += (kept + 1) * ~self._ended
        self._ended |= (tokens.gather(1, kept[:, None])[:, 0] == self._end) | (self._lengths == self._limit)

    def _retire(self, live: int) -> dict[int, list[int]]:
        """Remove the ended rows, by moving the last live ones into their places, and return what they wrote."""
        ended = self._ended
        written = self._text[ended, self._start + 1 :].cpu().numpy()
        outputs = {
            number: ids[:length].tolist()
            for number, ids, length in zip(
                self._numbers[ended].tolist(), written, self._lengths[ended].tolist(), strict=True
            )
        }
        holes, movers = ended[:live].nonzero()[:, 0], (~ended[live:]).nonzero()[:, 0] + live

        def retired(tensor: Tensor, axis: int = 0) -> Tensor:
            if self._on_cpu:
                for hole, mover in zip(holes.tolist(), movers.tolist(), strict=True):
                    tensor.select(axis, hole).copy_(tensor.select(axis, mover))
            else:
                tensor.index_copy_(axis, holes, tensor.index_select(axis, movers))
            return tensor.narrow(axis, 0, live)

        self._memory, self._cache = retired(self._memory, 2), retired(self._cache, 2)
        self._memory_bias, self._text = retired(self._memory_bias), retired(self._text)
        self._numbers, self._lengths, self._ended = map(retired, (self._numbers, self._lengths, ended))
        return outputs

    def _grow(self) -> None:
        had = self._cache.shape[-2]
        room = min(max(2 * had, _FIRST_KEYS), round_up(self._limit + _SPAN, _ALIGNMENT))
        self._cache = torch.nn.functional.pad(self._cache, (0, 0, 0, room - had))

    def outputs(self, graphs: CudaGraphs | None) -> list[list[int]]:
        outputs: dict[int, list[int]] = {}
        step: Callable[[], None] | None = None
        while rows := len(self._numbers):
            ended, longest = torch.stack([self._ended.sum(), self._lengths.max()]).tolist()
            live = rows - ended
            is_worth_it = self._on_cpu or not live or rows >= _GPU_RETIREMENT * max(live, _GPU_LEAST_ROWS)
            if ended and is_worth_it:
                outputs |= self._retire(live)
                step = None
            elif longest + _SPAN > self._cache.shape[-2]:
                self._grow()
                step = None
            elif graphs and not graphs.warm:
                graphs.warm_up(self.step)
            else:
                step = step or (graphs.capture(self.step) if graphs else self.step)
                step()
        return [outputs[number] for number in range(len(outputs))]


def _budget(model: Any, network: Network, dtype: torch.dtype) -> int:
    if model.device.type != "cuda":
        return _CACHE_TOKENS
    token_bytes = 2 * len(network.decoder.layers) * model.config.hidden_size * dtype.itemsize
    return int(_CACHE_SHARE * torch.cuda.get_device_properties(model.device).total_memory / token_bytes)


def greedy(
    model: Any, rows: Sequence[Sequence[int]], hints: Sequence[Sequence[int]], dtype: torch.dtype
) -> list[list[int]]:
    """The ids that a known `model` writes for each row of input ids. They end in the end token unless cut.

    A row's hint is what it may well write, or nothing. It changes only the time taken.
    """
    with inference(model), progress("drafting", len(rows)) as advance:
        network = describe_model(model, partial(frozen, dtype))

        def work(numbers: list[int]) -> list[list[int]]:
            batch = _Batch(
                model, network, ForwardConfig(dtype), [rows[n] for n in numbers], [hints[n] for n in numbers]
            )
            outputs = batch.outputs(CudaGraphs() if uses_cuda_graphs(model.device) else None)
            advance(len(numbers))
            return outputs

        return run_in_batches(work, rows, _budget(model, network, dtype), model.generation_config.max_new_tokens)
