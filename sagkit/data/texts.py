"""A column of texts that stays in Arrow, and its 64-bit hashes, so that a large split is never held as strings."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self, overload

import numpy as np
import pyarrow as pa
from datasets import Dataset
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from sagkit.data.schema.rows import table_of
from sagkit.data.schema.tables import release_pages, spilled, take_rows

Hashes = NDArray[np.uint64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TEXTS_PER_BATCH, _CHARACTERS_PER_CHUNK = 4096, 2**22
_SCHEMA = pa.schema({"text": pa.string()})


def hash_of(key: Hashable) -> int:
    """A hash that is the same in every process. `key` is a text, or a tuple of texts, bytes and numbers."""
    return xxh3_64_intdigest((key if isinstance(key, str) else repr(key)).encode())


BLANK = np.uint64(hash_of(""))


def hashes_of(keys: Iterable[Hashable]) -> Hashes:
    return np.fromiter(map(hash_of, keys), np.uint64)


def paired(first: Hashes, second: Hashes | np.uint64) -> Hashes:
    """One hash for each pair of hashes."""
    return first * HASH_MULTIPLIER + second


def first_equal(keys: Hashes | Indices) -> Indices:
    """For each key, the position of the first one that equals it."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]


def is_repeat(keys: Hashes | Indices) -> Flags:
    """Whether each key equals an earlier one."""
    flags: Flags = first_equal(keys) != np.arange(len(keys))
    return flags


def blocks_of(texts: Iterable[str], characters: int) -> Iterator[list[str]]:
    """Consecutive lists of `texts`, each of about that many characters. There is always one."""
    block: list[str] = []
    size = 0
    for text in texts:
        if size >= characters:
            yield block
            block, size = [], 0
        block.append(text)
        size += len(text) + 1
    yield block


class Texts(Sequence[str]):
    """A sequence of texts that is read in batches from an Arrow table, which may be memory-mapped."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    @staticmethod
    def of(texts: Iterable[str]) -> "Texts":
        if isinstance(texts, Texts):
            return texts
        return Texts(spilled(pa.table([block], schema=_SCHEMA) for block in blocks_of(texts, _CHARACTERS_PER_CHUNK)))

    @classmethod
    def of_column(cls, rows: Dataset, name: str) -> Self:
        """A column's texts, which are not copied. An empty cell is blank."""
        cells = table_of(rows.select_columns(name)).rename_columns(_SCHEMA.names)
        return cls(cells if cells.schema == _SCHEMA else cells.cast(_SCHEMA))

    def __add__(self, other: "Texts") -> "Texts":
        return Texts(pa.concat_tables([self._table, other._table]))

    def __len__(self) -> int:
        return len(self._table)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        numbers = range(len(self))[index]
        if isinstance(numbers, int):
            return self[numbers : numbers + 1][0]
        return list(self.at(np.arange(numbers.start, numbers.stop, numbers.step)))

    def __iter__(self) -> Iterator[str]:
        return self.at(np.arange(len(self)))

    def at(self, numbers: Indices) -> Iterator[str]:
        """The texts at these positions."""
        for first in range(0, len(numbers), _TEXTS_PER_BATCH):
            batch = take_rows(self._table, numbers[first : first + _TEXTS_PER_BATCH])
            yield from batch["text"].fill_null("").to_pylist()
            release_pages()

    @cached_property
    def firsts(self) -> Indices:
        """For each text, the position of the first one that equals it."""
        return first_equal(hashes_of(self))


class TextHashes:
    """The hash of `key(text)` for each of some texts. Each distinct text is read once, when it is first asked for."""

    def __init__(self, texts: Texts, key: Callable[[str], Hashable]) -> None:
        self._texts, self._key = texts, key
        self._hashes = np.zeros(len(texts), np.uint64)  # 0 until it is known.

    def __getitem__(self, numbers: Indices) -> Hashes:
        firsts = self._texts.firsts[numbers]
        missing = np.unique(firsts[self._hashes[firsts] == 0])
        self._hashes[missing] = hashes_of(map(self._key, self._texts.at(missing)))
        return self._hashes[firsts]
