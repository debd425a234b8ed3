"""Picking among first drafts, each written from another retrieved hit."""

from collections.abc import Sequence
from statistics import fmean, median

from rapidfuzz.distance import Indel

from sagkit.languages.tokens import lexical_tokens


def _right_tokens(probabilities: Sequence[float], cut: bool) -> float:
    """How many tokens are expected to be right. Those past the reviewer's input limit, which have 1, count as wrong."""
    return sum(chance for chance in probabilities if not (cut and chance == 1))


def promise(drafts: Sequence[str], reviews: Sequence[tuple[Sequence[float], bool]], hits: Sequence[str]) -> list[float]:
    """For each draft, the mean of two estimates of its likeness to the answer, which is 2 * LCS / both lengths.

    One takes the LCS from the reviewer, and the answer's length as the median of the drafts' and hits'. The other lets
    each draft and hit stand in for the answer. The reviewer's mean probability alone would favour the shortest draft.
    """
    stand_ins = [lexical_tokens(code) for code in (*drafts, *hits)]
    length = median(map(len, stand_ins))
    scores = []
    for tokens, review in zip(stand_ins[: len(drafts)], reviews, strict=True):
        reviewed = 2 * _right_tokens(*review) / (len(tokens) + length or 1)
        agreed = fmean(Indel.normalized_similarity(tokens, other) for other in stand_ins)
        scores.append((reviewed + agreed) / 2)
    return scores
