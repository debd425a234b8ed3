"""Decoding through transformers' `generate`, for beam search and for architectures with no fast path."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from sagkit.engine.continuation import Continuation
from sagkit.engine.linear import prepacked_weights
from sagkit.engine.sampling import Sampler
from sagkit.models.batches import encoder_inputs, run_in_batches
from sagkit.models.device import autocast, inference

# Finished rows stay in the batch here, so batches are smaller than in greedy decoding. This counts every beam.
_BATCH_TOKENS = 32768


def _sampling_processor(sampler: Sampler, model: Any, start: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a logits processor that forces the token that `sampler` draws."""
    draws = sampler.draws(model.generation_config.max_new_tokens, model.device)

    def process(ids: Tensor, logits: Tensor) -> Tensor:
        tokens = sampler.choose(logits, draws[:, ids.shape[1] - start])
        return torch.full_like(logits, -torch.inf).scatter_(1, tokens[:, None], 0)

    return process


def _prefix_processor(prefixes: Sequence[Sequence[int]], start: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a logits processor that forces each row to start with its prefix."""

    def process(ids: Tensor, logits: Tensor) -> Tensor:
        for row, prefix in enumerate(prefixes):
            if (place := ids.shape[1] - start) < len(prefix):
                logits[row] = -torch.inf
                logits[row, prefix[place]] = 0
        return logits

    return process


def beam_search(
    model: Any,
    rows: Sequence[Sequence[int]],
    beams: int,
    dtype: torch.dtype,
    sampler: Sampler | None = None,
    continuations: Sequence[Continuation] = (),
) -> list[list[int]]:
    """Return each row's best output ids, or with one beam a sample. They end in EOS unless truncated."""
    settings, is_causal = model.generation_config, not model.config.is_encoder_decoder
    ends = set(torch.tensor(settings.eos_token_id).view(-1).tolist())
    with inference(model), prepacked_weights(model, dtype), autocast(model.device, dtype):

        def work(batch: list[int]) -> list[list[int]]:
            own = [rows[index][::-1] if is_causal else rows[index] for index in batch]
            inputs = encoder_inputs(own, settings.pad_token_id, model.device)
            if is_causal:  # Reversing the rows again puts their padding on the left.
                inputs = {name: tensor.flip(1) for name, tensor in inputs.items()}
            start = inputs["input_ids"].shape[1] if is_causal else 1
            forced = LogitsProcessorList([_sampling_processor(sampler.of_rows(batch), model, start)] if sampler else [])
            if continuations:
                forced.append(_prefix_processor([continuations[index].prefix for index in batch], start))
            written = model.generate(
                **inputs, num_beams=beams, early_stopping=beams > 1, synced_gpus=False, logits_processor=forced
            )
            outputs = written[:, start:].tolist()
            return [ids[: next((at + 1 for at, token in enumerate(ids) if token in ends), None)] for ids in outputs]

        lengths = [len(row) + settings.max_new_tokens for row in rows]
        return run_in_batches("beam search" if beams > 1 else "drafting", work, lengths, _BATCH_TOKENS // beams)
