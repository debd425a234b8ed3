"""LCS labels and masks over a draft's lexical tokens. Nothing here depends on a model."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any

from rapidfuzz.distance import LCSseq

from sagkit.core.errors import SagkitError

Span = tuple[int, int]

# The alignment keeps one bit for each pair of tokens: this is 500 MB.
MAX_TOKEN_PAIRS = 4 * 10**9
_TOKEN = re.compile(r"\w+|\S")


def lexical_tokens(code: str) -> list[str]:
    """Words and single other characters. White space is no token."""
    return _TOKEN.findall(code)


def token_spans(code: str) -> list[Span]:
    return [match.span() for match in _TOKEN.finditer(code)]


def spaced_tokens(code: str) -> list[str]:
    """Each lexical token with the white space before it."""
    return [code[start:end] for start, end in pairwise([0, *(end for _, end in token_spans(code))])]


def common_runs(tokens: Sequence[int], answers: Sequence[Sequence[int]], draft: str) -> list[Any]:
    """The LCS of the `draft`'s numbered tokens and the closest answer's, as runs of (start, start there, size)."""
    longest = max(map(len, answers))
    if len(tokens) * longest > MAX_TOKEN_PAIRS:
        raise SagkitError(
            f"A draft of {len(tokens):,} tokens and an answer of {longest:,} are too long to align: the "
            f"product may be at most {MAX_TOKEN_PAIRS:,}. Remove the row that starts {draft[:40]!r}."
        )
    closest = answers[0]
    if len(answers) > 1:
        closest = max(answers, key=lambda answer: LCSseq.normalized_similarity(tokens, answer))
    return LCSseq.editops(tokens, closest).as_matching_blocks()


def lcs_labels(draft: str, references: Sequence[str]) -> list[int]:
    """For each lexical token of `draft`, 1 if it is on the LCS with the closest reference, else 0."""
    # rapidfuzz compares strings by hash; numbering them rules out a collision.
    numbers: dict[str, int] = {}
    tokens, *answers = (
        [numbers.setdefault(token, len(numbers)) for token in lexical_tokens(code)] for code in (draft, *references)
    )
    labels = [0] * len(tokens)
    for start, _, size in common_runs(tokens, answers, draft):
        labels[start : start + size] = [1] * size
    return labels


def mask_spans(draft: str, labels: Iterable[int]) -> list[Span]:
    """The character span of each run of 0s in `labels`."""
    spans = []
    for label, members in groupby(zip(labels, token_spans(draft), strict=True), key=lambda pair: pair[0]):
        if not label:
            run = [span for _, span in members]
            spans.append((run[0][0], run[-1][1]))
    return spans


def unmasked_parts(draft: str, spans: Sequence[Sequence[int]]) -> list[str]:
    """The text before, between and after the masks, byte for byte: one part more than there are spans."""
    edges = [0, *(edge for span in spans for edge in span), len(draft)]
    return [draft[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def masked_text(draft: str, spans: Sequence[Sequence[int]]) -> str:
    """The draft with `<mask>` for each span. For display only: models get the spans."""
    return "<mask>".join(unmasked_parts(draft, spans))
