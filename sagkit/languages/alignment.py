"""LCS labels, by Algorithm 2 of the ISAGWR paper: 1 for a draft's token that is on the LCS with the answer, else 0.

Finding the LCS takes less time than splitting the texts in Python does, so they are split as one array of bytes.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from sagkit.core.errors import SagkitError
from sagkit.languages.own_tokens import lexical_keys
from sagkit.languages.table import own_tokens_of
from sagkit.languages.tokens import lexical_tokens

_SPACE, _WORD, _SIGN, _REST_OF_SIGN = range(4)
_CHARACTERS_AT_ONCE = 2**18
_BLOCK_START = re.compile(r":[ \t\r]*(?:#.*)?\n")
# The alignment keeps one bit for each pair of tokens: this is 500 MB.
MAX_TOKEN_PAIRS = 4 * 10**9


class Alignment(NamedTuple):
    """For each draft, a list of its lexical tokens, of their LCS labels, and of the spans of the runs of 0s."""

    tokens: pa.Array
    labels: pa.Array
    spans: pa.Array


@cache
def _kinds_of(character: str) -> bytes:
    """The kind of each of its bytes."""
    size, tokens = len(character.encode()), len(lexical_tokens(character * 2))
    return bytes([[_SPACE] * size, [_WORD] * size, [_SIGN] + [_REST_OF_SIGN] * (size - 1)][tokens])


_ASCII_KINDS = b"".join(_kinds_of(chr(code)) for code in range(128)).ljust(256, b"\0")


class _Tokens:
    """The lexical tokens of some texts. Those of text `n` are from `firsts[n]` to `firsts[n + 1]`."""

    def __init__(self, texts: Sequence[str]) -> None:
        encoded = [text.encode() for text in texts]
        joined = bytearray(b" ").join([b"", *encoded])
        data, kinds = np.frombuffer(joined, np.uint8), np.frombuffer(joined.translate(_ASCII_KINDS), np.uint8)
        wide = np.flatnonzero(data >= 128)
        kinds[wide] = np.frombuffer(b"".join(map(_kinds_of, data[wide].tobytes().decode())), np.uint8)
        self._later_bytes = wide[data[wide] < 192]

        is_word, is_kept = kinds == _WORD, kinds != _SPACE
        begins = kinds == _SIGN
        begins[1:] |= is_word[1:] > is_word[:-1]
        kept = np.flatnonzero(is_kept)
        edges = np.flatnonzero(np.append(begins[kept], True))
        self.starts, self.sizes = kept[edges[:-1]], np.diff(edges)  # In bytes.
        self.texts = pa.StringArray.from_buffers(
            len(self.starts), *map(pa.py_buffer, (edges.astype(np.int32), data[kept]))
        )
        self.origins = np.cumsum([1, *(len(text) + 1 for text in encoded)])
        self.firsts = self.starts.searchsorted(self.origins)

    def characters(self, places: NDArray[Any]) -> NDArray[Any]:
        """Places in bytes, as places in characters."""
        return np.asarray(places - self._later_bytes.searchsorted(places))


def _matching_blocks(tokens: Sequence[int], answers: Sequence[Sequence[int]], draft: str) -> list[Any]:
    """The LCS of the `draft`'s numbered tokens and the closest answer's, as blocks of (start, start there, size)."""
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


def _has_blocks(code: str) -> bool:
    """Whether more lines end in a colon than in a semicolon, so that indentation has a meaning."""
    return (ends := code.count(";\n")) < code.count(":") and ends < len(_BLOCK_START.findall(code))


def _indented_lines(code: str) -> Iterator[tuple[int, int]]:
    """The byte offset and the number of enclosing blocks of each indented line that starts a statement."""
    widths: list[int] = []
    offset = brackets = 0
    for line in code.encode().split(b"\n"):
        if (text := line.lstrip()) and brackets <= 0 and not text.startswith(b"#"):
            width = len(line) - len(text)
            widths = [*(outer for outer in widths if outer < width), width]
            if len(widths) > 1:
                yield offset + width, len(widths) - 1
        brackets = max(brackets, 0) + len(line.translate(None, b")]}")) - len(line.translate(None, b"([{"))
        offset += len(line) + 1


def _numbers(found: _Tokens, drafts: Sequence[str], references: Sequence[Sequence[str]]) -> NDArray[np.uint32]:
    """A number for each token. In code with blocks, a statement's first token has another for each depth."""
    encoded = found.texts.dictionary_encode()
    numbers: NDArray[np.uint32] = encoded.indices.to_numpy().astype(np.uint32)
    lines, text = [], len(drafts)
    for row, (draft, answers) in enumerate(zip(drafts, references, strict=True)):
        if any(map(_has_blocks, answers)):
            for number, code in [(row, draft), *enumerate(answers, text)]:
                origin = int(found.origins[number])
                lines += [(origin + offset, depth) for offset, depth in _indented_lines(code)]
        text += len(answers)
    if lines:
        offsets, depths = np.array(lines).T
        places = np.minimum(found.starts.searchsorted(offsets), len(numbers) - 1)
        is_token = found.starts[places] == offsets
        numbers[places[is_token]] += (depths[is_token] * len(encoded.dictionary)).astype(np.uint32)
    return numbers


def _labels(
    found: _Tokens, drafts: Sequence[str], references: Sequence[Sequence[str]], language: str | None
) -> NDArray[np.uint8]:
    if own := own_tokens_of(language):
        keys = [key for text in chain(drafts, *references) for key in lexical_keys(text, own)]
        numbered = pa.array(keys, pa.string()).dictionary_encode().indices.to_numpy().astype(np.uint32)
    else:
        numbered = _numbers(found, drafts, references)
    numbers, firsts = array("I", numbered.tobytes()), found.firsts.tolist()
    answers = (numbers[firsts[text] : firsts[text + 1]] for text in range(len(drafts), len(firsts) - 1))
    labels = bytearray(firsts[len(drafts)])
    for draft, accepted, first, end in zip(drafts, references, firsts, firsts[1:], strict=False):
        for start, _, size in _matching_blocks(numbers[first:end], list(islice(answers, len(accepted))), draft):
            labels[first + start : first + start + size] = b"\1" * size
    return np.frombuffer(labels, np.uint8)


def _lists(firsts: NDArray[Any], values: Any) -> pa.Array:
    return pa.ListArray.from_arrays(firsts.astype(np.int32), values)


def _aligned(drafts: Sequence[str], references: Sequence[Sequence[str]], language: str | None) -> Alignment:
    found = _Tokens([*drafts, *(text for accepted in references for text in accepted)])
    labels, firsts = _labels(found, drafts, references, language), found.firsts[: len(drafts) + 1]
    # Whether the tokens on both sides of each gap are wrong, and of one draft.
    joined = np.zeros(len(labels) + 1, bool)
    joined[1:-1] = (labels[1:] | labels[:-1]) == 0
    joined[firsts] = False
    opening, closing = (np.flatnonzero((labels == 0) & ~side) for side in (joined[:-1], joined[1:]))
    runs = opening.searchsorted(firsts)
    edges = np.stack([found.starts[opening], found.starts[closing] + found.sizes[closing]], 1)  # (runs, 2)
    origins = found.origins[: len(drafts)].repeat(np.diff(runs))[:, None]
    edges = (found.characters(edges) - found.characters(origins)).astype(np.int32)
    return Alignment(
        # A copy, which lets go of the references' tokens.
        _lists(firsts, pa.concat_arrays([found.texts[: len(labels)]])),
        _lists(firsts, labels.view(np.int8)),
        _lists(runs, _lists(np.arange(0, edges.size + 1, 2), edges.ravel())),
    )


def _blocks(drafts: Sequence[str], references: Sequence[Sequence[str]]) -> Iterator[slice]:
    """The rows in blocks of bounded size. There is always at least one."""
    start = size = 0
    for row, (draft, accepted) in enumerate(zip(drafts, references, strict=True)):
        if size >= _CHARACTERS_AT_ONCE:
            yield slice(start, row)
            start, size = row, 0
        size += len(draft) + sum(map(len, accepted)) + 1
    yield slice(start, None)


def align(drafts: Sequence[str], references: Sequence[Sequence[str]], language: str | None = None) -> Alignment:
    """Each draft against the closest of its references."""
    parts = [_aligned(drafts[block], references[block], language) for block in _blocks(drafts, references)]
    return Alignment(*map(pa.chunked_array, zip(*parts, strict=True)))


def lcs_labels(draft: str, references: Sequence[str], language: str | None = None) -> list[int]:
    """The labels of one draft."""
    return list(align([draft], [references], language).labels.to_pylist()[0])
