"""Token labels from the longest common subsequence (LCS) of a draft and its reference (ISAGWR's Algorithm 2).

Each lexical token of the draft gets a 1 if it is on the LCS, and a 0 if it is not.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from sagkit.core.errors import SagkitError
from sagkit.languages.masks import Span, masked_text
from sagkit.languages.tokens import comparison_language, gaps_and_tokens, lexical_tokens, tokenize

# The alignment keeps one bit for each pair of tokens, so this is 500 MB.
MAX_TOKEN_PAIRS = 4 * 10**9
# Tokens take far less memory in Arrow than as Python strings, so they are converted a batch at a time.
_BATCH_SIZE = 128
_TYPES = (pa.list_(pa.string()), pa.list_(pa.int8()), pa.list_(pa.list_(pa.int32())), pa.string())
_BLOCK_START = re.compile(r":[ \t\r]*(?:#.*)?\n")


class Alignment(NamedTuple):
    """Arrow columns of each draft's lexical tokens, their labels, the span of each run of 0s, and its masked text."""

    tokens: pa.ChunkedArray
    labels: pa.ChunkedArray
    spans: pa.ChunkedArray
    masked: pa.ChunkedArray


def _has_blocks(code: str) -> bool:
    """Whether more lines end in a colon than in a semicolon, which suggests that indentation has a meaning."""
    return (semicolons := code.count(";\n")) < code.count(":") and semicolons < len(_BLOCK_START.findall(code))


def indented(widths: tuple[int, ...], width: int) -> tuple[int, ...]:
    """The indentation of each open block, at a line that has this `width` of it."""
    return *(outer for outer in widths if outer < width), width


def _keys_with_depth(code: str) -> list[str]:
    """The lexical tokens, with a tab for each enclosing block before the first token of a statement."""
    keys: list[str] = []
    widths: tuple[int, ...] = ()
    brackets = 0
    for line in code.split("\n"):
        tokens = lexical_tokens(line)
        if tokens and brackets <= 0 and tokens[0] != "#":
            widths = indented(widths, len(line) - len(line.lstrip()))
            tokens[0] = "\t" * (len(widths) - 1) + tokens[0]
        brackets = max(brackets, 0) + sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        keys += tokens
    return keys


def _keys_in_language(code: str, language: str) -> list[str]:
    """The lexical tokens as `language` reads them. One that continues a longer token, as in `-rf`, is marked."""
    tokens, keys, previous_end = tokenize(code, language), [], 0
    starts = [token.start for token in tokens]
    for word, start, end in tokenize(code, None):
        index = bisect_right(starts, start) - 1
        if index >= 0 and end <= (outer := tokens[index]).end:
            # The slice takes in any white space before the word, which counts inside a literal.
            word = "\0" * (start > outer.start) + outer.text[max(previous_end - outer.start, 0) : end - outer.start]
        keys.append(word)
        previous_end = end
    return keys


def _align_draft(
    draft: str, references: Sequence[str], language: str | None
) -> tuple[list[str], NDArray[np.int8], list[Span]]:
    parts = gaps_and_tokens(draft)
    tokens = parts[1::2]
    if language := comparison_language(language):
        keys, *answers = (_keys_in_language(code, language) for code in (draft, *references))
    elif any(map(_has_blocks, references)):
        keys, *answers = map(_keys_with_depth, (draft, *references))
    else:
        keys, *answers = tokens, *map(lexical_tokens, references)
    if len(keys) * (longest := max(map(len, answers))) > MAX_TOKEN_PAIRS:
        raise SagkitError(
            f"A draft of {len(keys):,} tokens and an answer of {longest:,} are too long to align: the "
            f"product may be at most {MAX_TOKEN_PAIRS:,}. Remove the row that starts {draft[:40]!r}."
        )
    closest = answers[0]
    if len(answers) > 1:
        closest = max(answers, key=lambda answer: LCSseq.normalized_similarity(keys, answer))

    # Token n is from offsets[2n] to offsets[2n + 1]. The last matching block is empty, and is at the draft's end.
    offsets, labels, spans, done = list(accumulate(map(len, parts))), bytearray(len(tokens)), [], 0
    for block in LCSseq.editops(keys, closest).as_matching_blocks():
        if block.a > done:
            spans.append((offsets[2 * done], offsets[2 * block.a - 1]))
        done = block.a + block.size
        labels[block.a : done] = b"\1" * block.size
    return tokens, np.frombuffer(labels, np.int8), spans


def lcs_labels(draft: str, references: Sequence[str], language: str | None = None) -> list[int]:
    """A label for each lexical token of `draft`, against the closest of its `references`."""
    return list(_align_draft(draft, references, language)[1].tolist())


def align(drafts: Sequence[str], references: Sequence[Sequence[str]], language: str | None = None) -> Alignment:
    """The tokens, labels and mask spans of many drafts, each against the closest of its references."""
    columns: list[list[pa.Array]] = [[] for _ in _TYPES]
    for start in range(0, len(drafts), _BATCH_SIZE):
        batch = zip(drafts[start : start + _BATCH_SIZE], references[start : start + _BATCH_SIZE], strict=True)
        rows = []
        for draft, answers in batch:
            tokens, labels, spans = _align_draft(draft, answers, language)
            rows.append((tokens, labels, spans, masked_text(draft, spans)))
        for chunks, values, arrow_type in zip(columns, zip(*rows, strict=True), _TYPES, strict=True):
            chunks.append(pa.array(values, arrow_type))
    return Alignment(*map(pa.chunked_array, columns, _TYPES))
