"""Beam search, through transformers' own `generate`."""

from collections.abc import Sequence
from typing import Any

from sagkit.models.batches import by_length, encoder_inputs
from sagkit.models.device import inference
from sagkit.progress import progress

# Finished rows ride along here, so batches are smaller than in greedy decoding. This counts every beam.
_BATCH_TOKENS = 32768


def beam_search(model: Any, rows: Sequence[Sequence[int]], beams: int) -> list[list[int]]:
    """The best sequence for each row of input ids. It ends in the end token unless cut."""
    settings = model.generation_config
    outputs: list[list[int]] = [[] for _ in rows]
    with inference(model), progress("beam search", len(rows)) as advance:
        for batch in by_length(rows, _BATCH_TOKENS // beams, extra=settings.max_new_tokens):
            inputs = encoder_inputs([rows[index] for index in batch], settings.pad_token_id, model.device)
            written = model.generate(**inputs, num_beams=beams, early_stopping=True, synced_gpus=False)[:, 1:].tolist()
            for index, ids in zip(batch, written, strict=True):
                outputs[index] = ids[: ids.index(settings.eos_token_id) + 1] if settings.eos_token_id in ids else ids
            advance(len(batch))
    return outputs
