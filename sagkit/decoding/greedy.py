"""Greedy decoding that retires each row as it ends.

`model.generate` carries finished rows along until the longest is done, so it must keep batches small.
Retiring them allows large batches, in which a CPU or GPU multiplies matrices at full speed. The steps go
through the model's own forward pass, so every architecture gives the outputs that `generate` would.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from sagkit.models.batches import by_length, encoder_inputs
from sagkit.models.device import inference
from sagkit.progress import progress

# Bounds a batch's attention cache even if no row ends early: 1.6 GB for t5-small, 4.8 GB for CodeT5+ 220M.
_CACHE_TOKENS = 65536
# On a CPU, reading the padding of a wide batch costs more than the extra steps of narrower ones.
_CPU_CACHE_TOKENS = 40960
_ENCODER_TOKENS = 1024
# A batch waits for the next once only one of this many rows is left.
_STRAGGLERS = 8


def _encode(model: Any, rows: Sequence[Sequence[int]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Encoder states and their mask. Rows are encoded a few at a time, so that little of it is padding."""
    batch = encoder_inputs(rows, model.config.pad_token_id, model.device)
    ids, mask = batch["input_ids"], batch["attention_mask"]  # (rows, ids)
    states = None
    for chunk in by_length(rows, _ENCODER_TOKENS if model.device.type == "cpu" else _CACHE_TOKENS):
        width = len(rows[chunk[0]])
        encoded = model.get_encoder()(input_ids=ids[chunk, :width], attention_mask=mask[chunk, :width])[0]
        if states is None:
            states = encoded.new_zeros(*ids.shape, encoded.shape[-1])  # (rows, ids, width)
        states[chunk, :width] = encoded
    assert states is not None
    return states, mask


class _Retirement:
    """Removes ended rows by moving the last live ones into their places, so that only those are copied."""

    def __init__(self, ended: torch.Tensor) -> None:
        self.live = len(ended) - int(ended.sum())
        self._holes = ended[: self.live].nonzero()[:, 0]
        self._movers = (~ended[self.live :]).nonzero()[:, 0] + self.live

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        tensor[self._holes] = tensor[self._movers]
        return tensor[: self.live]


def _stacked(first: torch.Tensor, second: torch.Tensor, axis: int) -> torch.Tensor:
    """The rows of both, with the second padded to the first's size along `axis`."""
    both = first.new_zeros(len(first) + len(second), *first.shape[1:])
    both[: len(first)] = first
    both[len(first) :].narrow(axis, 0, second.shape[axis]).copy_(second)
    return both


class _Batch:
    """Rows that have all written `step` tokens, and have not ended."""

    def __init__(self, model: Any, rows: Sequence[Sequence[int]], numbers: Sequence[int]) -> None:
        self._model, self._settings = model, model.generation_config
        self._states, self._mask = _encode(model, [rows[number] for number in numbers])
        self._numbers = torch.tensor(numbers, device=model.device)  # (live,): the row in each place
        self._written = torch.full_like(self._numbers, self._settings.decoder_start_token_id)[:, None]  # (live, steps)
        self._cache: Any = None
        self.step = 0

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def room(self) -> int:
        """The tokens that its cache may come to hold."""
        return len(self) * int(self._mask.shape[1] + self._settings.max_new_tokens)

    def _layers(self) -> list[Any]:
        layers = (*self._cache.self_attention_cache.layers, *self._cache.cross_attention_cache.layers)
        return [layer for layer in layers if layer.is_initialized]

    def advance(self) -> dict[int, list[int]]:
        """Write one more token. The rows that then end leave the batch, and are returned by number."""
        result = self._model(
            encoder_outputs=BaseModelOutput(last_hidden_state=self._states),
            attention_mask=self._mask,
            decoder_input_ids=self._written[:, -1:],
            cache=self._cache,
            use_cache=True,
        )
        self._cache, tokens = result.cache, result.logits[:, -1].max(-1).indices
        self._written = torch.cat([self._written, tokens[:, None]], dim=1)
        self.step += 1
        ended = (tokens == self._settings.eos_token_id) | (self.step == self._settings.max_new_tokens)
        if not ended.any():
            return {}
        outputs = dict(zip(self._numbers[ended].tolist(), self._written[ended, 1:].tolist(), strict=True))
        retire = _Retirement(ended)
        self._numbers, self._written = retire(self._numbers), retire(self._written)
        self._states, self._mask = retire(self._states), retire(self._mask)
        for layer in self._layers():
            layer.keys, layer.values = retire(layer.keys), retire(layer.values)
        return outputs

    def absorb(self, other: "_Batch") -> None:
        """Take over the rows of a batch at the same step, whose inputs are no longer than these."""
        self._numbers = torch.cat([self._numbers, other._numbers])
        self._written = torch.cat([self._written, other._written])
        self._states, self._mask = _stacked(self._states, other._states, 1), _stacked(self._mask, other._mask, 1)
        for ours, theirs in zip(self._layers(), other._layers(), strict=True):
            # (live, heads, ids or steps, head width)
            ours.keys, ours.values = _stacked(ours.keys, theirs.keys, 2), _stacked(ours.values, theirs.values, 2)


def _ended_rows(model: Any, rows: Sequence[Sequence[int]]) -> Iterator[dict[int, list[int]]]:
    """A step costs nearly as much for one row as for twenty, so each batch's last few wait to finish together."""
    budget = _CPU_CACHE_TOKENS if model.device.type == "cpu" else _CACHE_TOKENS
    waiting: _Batch | None = None
    for numbers in by_length(rows, budget, extra=model.generation_config.max_new_tokens):
        batch = _Batch(model, rows, numbers)
        while batch and (batch.step < waiting.step if waiting else len(batch) > len(numbers) // _STRAGGLERS):
            yield batch.advance()
        if waiting and batch:
            waiting.absorb(batch)
        waiting = waiting or batch
        del batch
        if waiting.room > budget // 2:
            while waiting:
                yield waiting.advance()
    while waiting:
        yield waiting.advance()


def greedy(model: Any, rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """The ids that `model` writes for each row of input ids. They end in the end token unless cut."""
    outputs: dict[int, list[int]] = {}
    if rows:
        with inference(model), progress("drafting", len(rows)) as advance:
            for ended in _ended_rows(model, rows):
                outputs |= ended
                advance(len(ended))
    return [outputs[number] for number in range(len(rows))]
