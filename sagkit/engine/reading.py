"""What a generator makes of a text that it is led through, token by token."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

ALTERNATIVES = 12


class Reading(NamedTuple):
    """Every field has a row for each token. The end token counts, so that stopping early is a choice like any other."""

    ids: list[int]
    ends: list[int]  # The character at which each ends.
    log_probabilities: Tensor
    entropies: Tensor
    alternatives: list[list[int]]  # The likeliest other tokens, best first.
    alternative_texts: list[list[str]]
    alternative_log_probabilities: Tensor
    states: Tensor  # The hidden state from which each was chosen.

    @classmethod
    def of(cls, ids: Tensor, logits: Tensor, states: Tensor) -> Self:
        """It is left to the caller to fill in `ends` and `alternative_texts`."""
        logs = logits.float().log_softmax(-1)
        own, entropies = logs.gather(1, ids[:, None])[:, 0], -(logs.exp() * logs).sum(-1)
        others, tokens = logs.scatter_(1, ids[:, None], -torch.inf).topk(ALTERNATIVES)
        kept = states.to("cpu", torch.bfloat16, copy=True)
        return cls(ids.tolist(), [], own.cpu(), entropies.cpu(), tokens.tolist(), [], others.cpu(), kept)

    def span(self, position: int) -> tuple[int, int]:
        return self.ends[position - 1] if position else 0, self.ends[position]
