"""Greedy decoding that retires each row as it ends.

`model.generate` carries finished rows along until the longest is done, so it must keep batches small.
Retiring them allows large batches, in which a CPU or GPU multiplies matrices at full speed. The steps go
through the model's own forward pass, so every architecture gives the outputs that `generate` would.
"""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from sagkit.models.batches import by_length, encoder_inputs
from sagkit.models.device import inference
from sagkit.progress import Advance, progress

# Bounds the attention cache even if no row ends early: 1.6 GB for t5-small, 4.8 GB for CodeT5+ 220M.
_CACHE_TOKENS = 65536
_ENCODER_TOKENS = 1024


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


def _decode(model: Any, rows: Sequence[Sequence[int]], advance: Advance) -> list[list[int]]:
    settings = model.generation_config
    states, mask = _encode(model, rows)
    numbers = torch.arange(len(rows), device=model.device)  # (live,): the row in each place
    tokens = torch.full_like(numbers, settings.decoder_start_token_id)  # (live,)
    written = numbers.new_full((len(rows), settings.max_new_tokens), -1)  # (rows, steps)
    cache = None
    for step in range(settings.max_new_tokens):
        result = model(
            encoder_outputs=BaseModelOutput(last_hidden_state=states),
            attention_mask=mask,
            decoder_input_ids=tokens[:, None],
            cache=cache,
            use_cache=True,
        )
        cache, tokens = result.cache, result.logits[:, -1].max(-1).indices
        written[numbers, step] = tokens
        ended = tokens == settings.eos_token_id
        if ended.all():
            break
        if ended.any():
            retire = _Retirement(ended)
            advance(len(numbers) - retire.live)
            numbers, tokens, states, mask = map(retire, (numbers, tokens, states, mask))
            for layer in (*cache.self_attention_cache.layers, *cache.cross_attention_cache.layers):
                if layer.is_initialized:
                    layer.keys, layer.values = retire(layer.keys), retire(layer.values)
    advance(len(numbers))
    return [[token for token in row if token >= 0] for row in written.tolist()]


def greedy(model: Any, rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """The ids that `model` writes for each row of input ids. They end in the end token unless cut."""
    outputs: list[list[int]] = [[] for _ in rows]
    if not rows:
        return outputs
    with inference(model), progress("drafting", len(rows)) as advance:
        for batch in by_length(rows, _CACHE_TOKENS, extra=model.generation_config.max_new_tokens):
            for index, ids in zip(batch, _decode(model, [rows[index] for index in batch], advance), strict=True):
                outputs[index] = ids
    return outputs
