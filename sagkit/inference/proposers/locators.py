"""Ablations of repair: other ways to choose where to edit. The generator's next likeliest token goes there.

The reviewer still scores each whole rewrite.
"""

import random

import torch
from torch import Tensor

from sagkit.inference.error_labels import ErrorLabeller
from sagkit.inference.search import Proposals
from sagkit.reviewers.repair_reviewer import ERROR

_ORACLE_WEIGHT = 30.0


def nowhere(pairs: Proposals) -> list[Tensor]:
    return [torch.zeros(0)] * len(pairs)


def by_confidence(pairs: Proposals) -> list[Tensor]:
    """Return, for each token, the log-probability that the generator would have sampled a different one."""
    scores = (candidate.token_scores for _, candidate in pairs)
    return [own.alternative_log_probabilities.logsumexp(1) for own in scores if own]


def at_random(seed: int, pairs: Proposals) -> list[Tensor]:
    """Return the values of `by_confidence` in a random order."""
    return [
        doubts[random.Random(f"{seed}:{candidate.code}").sample(range(len(doubts)), len(doubts))]
        for (_, candidate), doubts in zip(pairs, by_confidence(pairs), strict=True)
    ]


def by_oracle(labeller: ErrorLabeller, pairs: Proposals) -> list[Tensor]:
    """Rank the true errors first, and break ties with `by_confidence`."""
    return [
        doubts + _ORACLE_WEIGHT * (torch.tensor(labels) >= ERROR)
        for doubts, labels in zip(by_confidence(pairs), labeller.labels(pairs), strict=True)
    ]
