"""Controls for repair: other ways to choose where to rewrite. The generator's next likeliest token goes there.

The reviewer still judges each whole rewrite.
"""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from sagkit.inference.candidates import Candidate, Search
from sagkit.inference.error_labels import ErrorLabeller
from sagkit.reviewers.repair_reviewer import ERROR

Pairs = Sequence[tuple[Search, Candidate]]
_ORACLE_WEIGHT = 30.0


def nowhere(pairs: Pairs) -> list[Tensor]:
    return [torch.zeros(0)] * len(pairs)


def by_confidence(pairs: Pairs) -> list[Tensor]:
    """The log-probability that the generator would have sampled another token."""
    return [one.reading.alternative_log_probabilities.logsumexp(1) for _, one in pairs if one.reading]


def at_random(seed: int, pairs: Pairs) -> list[Tensor]:
    """The generator's doubts, in shuffled places."""
    shuffled = []
    for (_, candidate), doubts in zip(pairs, by_confidence(pairs), strict=True):
        shuffled.append(doubts[random.Random(f"{seed}:{candidate.code}").sample(range(len(doubts)), len(doubts))])
    return shuffled


def by_oracle(labeller: ErrorLabeller, pairs: Pairs) -> list[Tensor]:
    """The true errors. Among them, and where there is none, the generator's doubt decides."""
    labels = labeller.labels(pairs)
    return [
        doubts + _ORACLE_WEIGHT * (torch.tensor(row) >= ERROR)
        for doubts, row in zip(by_confidence(pairs), labels, strict=True)
    ]
