"""The tokens by which near duplicates are compared, as hashes. Lexical tokens are found for many texts at once."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa

from sagkit.data.texts import Hashes, Indices
from sagkit.languages.tokens import lexical_tokens, token_texts

# What a character is, by how many lexical tokens two of it make.
_SPACE, _WORD, _SYMBOL = range(3)
_ASCII_KINDS = bytes(len(lexical_tokens(2 * chr(byte))) for byte in range(128)).ljust(256)


@lru_cache(maxsize=2**17)
def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _lexical(texts: Sequence[str]) -> tuple[pa.Array, Indices]:
    """The `lexical_tokens` of all `texts`, and how many each has. A regular expression takes five times as long."""
    encoded = [text.encode() for text in texts]
    joined = b" ".join([b"", *encoded])
    content, kinds = np.frombuffer(joined, np.uint8), np.frombuffer(joined.translate(_ASCII_KINDS), np.uint8).copy()
    wide = np.flatnonzero(content >= 128)
    characters = content[wide].tobytes().decode()
    wide_kinds = {own: bytes([len(lexical_tokens(2 * own))]) * len(own.encode()) for own in set(characters)}
    kinds[wide] = np.frombuffer(b"".join(map(wide_kinds.__getitem__, characters)), np.uint8)
    is_start = kinds == _SYMBOL
    is_start[1:] |= (kinds[1:] == _WORD) & (kinds[:-1] != _WORD)
    is_start[wide] &= content[wide] >= 0b11000000  # The others continue a character.
    places = np.flatnonzero(kinds != _SPACE)
    starts = np.flatnonzero(is_start[places])
    buffers = map(pa.py_buffer, (np.append(starts, len(places)), content[places]))
    ends = np.cumsum([0, *(len(text) + 1 for text in encoded)])
    return pa.LargeStringArray.from_buffers(len(starts), *buffers), np.diff(np.searchsorted(places[starts], ends))


def token_hashes(texts: Sequence[str], language: str | None) -> tuple[Hashes, Indices]:
    """The hashes of the texts' tokens, end to end, and how many each text has.

    With no `language` they are lexical tokens, which ignore case and the kind of quote mark.
    """
    if language:
        found = [token_texts(text, language) for text in texts]
        tokens = pa.array(chain.from_iterable(found), pa.large_string())
        lengths = np.fromiter(map(len, found), np.int64)
    else:
        tokens, lengths = _lexical([text.casefold().replace('"', "'") for text in texts])
    numbered = tokens.dictionary_encode()
    hashes: Hashes = np.fromiter(map(stable_hash, numbered.dictionary.to_pylist()), np.uint64)
    return hashes[numbered.indices.to_numpy()], lengths
