"""Minimum Bayes risk (MBR) selection among first drafts, each written from another retrieved hit."""

from collections.abc import Sequence
from statistics import fmean, median

from rapidfuzz.distance import Indel

from sagkit.languages.tokens import lexical_tokens
from sagkit.reviewers.base import DraftReview


def mbr_utilities(drafts: Sequence[str], reviews: Sequence[DraftReview], hits: Sequence[str]) -> list[float]:
    """Return the mean of two estimates of each draft's similarity to the answer, which is 2 * LCS / both lengths.

    One is MBR's, with the drafts and hits as pseudo-references. The other takes the expected LCS from the reviewer, and
    the answer's length as the pseudo-references' median. Its mean probability alone would favour the shortest draft.
    """
    pseudo_references = [lexical_tokens(code) for code in (*drafts, *hits)]
    length = median(map(len, pseudo_references))
    utilities = []
    for tokens, (probabilities, truncated) in zip(pseudo_references[: len(drafts)], reviews, strict=True):
        # Tokens past the reviewer's input limit count as wrong.
        expected_lcs = sum(probability for probability in probabilities if not (truncated and probability == 1))
        agreement = fmean(Indel.normalized_similarity(tokens, other) for other in pseudo_references)
        utilities.append((2 * expected_lcs / (len(tokens) + length or 1) + agreement) / 2)
    return utilities
