"""Teacher-forced log-probabilities and hidden states, for each token of a given completion."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from sagkit.engine.forward import ForwardConfig, PackedBatch
from sagkit.engine.kv_cache import KVCache
from sagkit.engine.networks import DecodingNetwork
from sagkit.engine.prefill import prefill
from sagkit.models.batches import IGNORE_INDEX, Example, padded

ALTERNATIVES = 12


class TokenScores(NamedTuple):
    """Per-token scores of a completion, including its EOS token, so that stopping early is scored too."""

    ids: list[int]
    ends: list[int]  # The character offset at which each token ends.
    log_probabilities: Tensor
    entropies: Tensor
    alternatives: list[list[int]]  # The likeliest other tokens, best first.
    alternative_texts: list[list[str]]
    alternative_log_probabilities: Tensor
    states: Tensor  # The hidden state from which each token was predicted.

    @classmethod
    def of(cls, ids: Tensor, logits: Tensor, states: Tensor) -> Self:
        """Score `ids` under `logits`. The caller fills in `ends` and `alternative_texts`."""
        logs = logits.float().log_softmax(-1)
        own, entropies = logs.gather(1, ids[:, None])[:, 0], -(logs.exp() * logs).sum(-1)
        others, tokens = logs.scatter_(1, ids[:, None], -torch.inf).topk(ALTERNATIVES)
        kept = states.to("cpu", torch.bfloat16, copy=True)
        return cls(ids.tolist(), [], own.cpu(), entropies.cpu(), tokens.tolist(), [], others.cpu(), kept)

    def to_bytes(self) -> bytes:
        torch.save(tuple(self), stored := io.BytesIO())
        return stored.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        return cls(*torch.load(io.BytesIO(stored), weights_only=True))

    def span(self, position: int) -> tuple[int, int]:
        return self.ends[position - 1] if position else 0, self.ends[position]


def teacher_forced(
    model: Any, network: DecodingNetwork, config: ForwardConfig, examples: Sequence[Example]
) -> tuple[Tensor, Tensor]:
    """Return the packed hidden states and labels of the completions, computed in one long decoding step."""
    labels = padded([example.labels for example in examples], IGNORE_INDEX, model.device)
    batch, width = PackedBatch(labels != IGNORE_INDEX), labels.shape[1]
    starts, offsets, stored, cross = prefill(model, network, config, [example.inputs for example in examples], width)
    ids = torch.cat([torch.tensor(starts, device=model.device)[:, None], labels[:, :-1].clamp(min=0)], 1)
    cache = KVCache(stored, offsets[:, None] + torch.arange(width, device=model.device), stored.shape[-2])
    return network.step(config, batch, ids, cache, *cross), batch.pack(labels)
