"""transformers' own `generate`: for beam search, and for architectures with no fast path."""

from collections.abc import Sequence
from typing import Any

import torch

from sagkit.core.progress import progress
from sagkit.engine.linear import prepacked_weights
from sagkit.models.batches import encoder_inputs, run_in_batches
from sagkit.models.device import autocast, inference

# Finished rows stay in the batch here, so batches are smaller than in greedy decoding. This counts every beam.
_BATCH_TOKENS = 32768


def beam_search(model: Any, rows: Sequence[Sequence[int]], beams: int, dtype: torch.dtype) -> list[list[int]]:
    """The best sequence for each row of input ids. Unless truncated, it ends in EOS."""
    settings, end = model.generation_config, model.generation_config.eos_token_id
    with (
        inference(model),
        prepacked_weights(model, dtype),
        autocast(model.device, dtype),
        progress("beam search" if beams > 1 else "drafting", len(rows)) as advance,
    ):

        def work(batch: list[int]) -> list[list[int]]:
            inputs = encoder_inputs([rows[index] for index in batch], settings.pad_token_id, model.device)
            written = model.generate(**inputs, num_beams=beams, early_stopping=beams > 1, synced_gpus=False)
            advance(len(batch))
            return [ids[: ids.index(end) + 1] if end in ids else ids for ids in written[:, 1:].tolist()]

        return run_in_batches(work, rows, _BATCH_TOKENS // beams, settings.max_new_tokens)
