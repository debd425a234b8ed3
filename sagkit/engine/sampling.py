"""Temperature and top-p sampling, in which a token depends only on its logits, its row's seed and its position.

So a row's samples do not depend on its batch, and a speculative token can be verified as in greedy decoding.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sagkit.engine.logits import suits_kernels

# Sorting a whole vocabulary takes longer than the forward pass, and the nucleus is nearly always smaller.
_LIKELY_NUCLEUS = 128
_LOGITS_AT_ONCE = 2**25


def _inverse_cdf(masses: Tensor, draws: Tensor) -> Tensor:
    sums = masses.cumsum(-1)
    return torch.searchsorted(sums, draws[:, None] * sums[:, -1:]).clamp_(max=sums.shape[1] - 1)


class Sampler(NamedTuple):
    """Sampling settings, with one seed for each row."""

    temperature: float
    top_p: float
    seeds: Sequence[int]

    def of_rows(self, numbers: Sequence[int]) -> Self:
        return self._replace(seeds=[self.seeds[number] for number in numbers])

    def draws(self, length: int, device: torch.device) -> Tensor:
        """Return uniform random numbers in (0, 1], of shape (rows, length)."""
        rows = [1 - np.random.default_rng(seed).random(length, np.float32) for seed in self.seeds]
        return torch.from_numpy(np.stack(rows)).to(device)

    def _from_nucleus(self, probabilities: Tensor, draws: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Return the sampled tokens, and whether each nucleus is larger than the `size` likeliest tokens."""
        masses, tokens = probabilities.topk(min(size, probabilities.shape[1]))
        sums = masses.cumsum(-1)
        places = _inverse_cdf(masses * (sums - masses < self.top_p), draws)
        return tokens.gather(1, places)[:, 0], sums[:, -1] < self.top_p

    def choose(self, logits: Tensor, draws: Tensor, sources: Tensor | None = None) -> Tensor:
        """Sample a token for each uniform draw, from its own row of `logits` or from the one that `sources` names."""
        sources = torch.arange(len(draws), device=draws.device) if sources is None else sources
        if self.top_p == 1 and suits_kernels(logits):
            from sagkit.engine.token_kernels import sample

            sample(logits, sources, float(self.temperature), draws, tokens := torch.empty_like(sources))
            return tokens
        size = max(1, _LOGITS_AT_ONCE // logits.shape[1])
        parts = zip(torch.split(sources, size), torch.split(draws, size), strict=True)
        return torch.cat([self._choose(logits[rows], own_draws) for rows, own_draws in parts])

    def _choose(self, logits: Tensor, draws: Tensor) -> Tensor:
        probabilities = (logits.float() / self.temperature).softmax(-1)
        if self.top_p == 1:
            return _inverse_cdf(probabilities, draws)[:, 0]
        tokens, wider = self._from_nucleus(probabilities, draws, _LIKELY_NUCLEUS)
        if wider.any():
            tokens[wider] = self._from_nucleus(probabilities[wider], draws[wider], logits.shape[1])[0]
        return tokens
