"""BM25 over the words of the sources. The weights are Lucene's, and the search is exact."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sagkit.core.cores import core_count
from sagkit.data.texts import blocks_of
from sagkit.retrieval.ranking import Retriever, Scores

_K1, _B = 1.5, 0.75
# A word is common if more than one row in `_RARITY` has it. Each such word keeps a weight for every row.
_RARITY, _MAX_COMMON_WORDS = 16, 256
# Compiling the kernel pays off once queries times rows reaches this. It uses insertion sort, so k must be small.
_COMPILED_FROM, _MAX_COMPILED_HITS = 2 * 10**9, 64
_BLOCK_ROWS, _BATCH_QUERIES, _BLOCK_CHARACTERS = 2**14, 512, 2**22


def _words(text: str) -> list[str]:
    # The empty word stands in for a text that has none, so that such texts find each other.
    return re.findall(r"\w+", text.casefold()) or [""]


def _ragged(lists: Sequence[Sequence[int]]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.cumsum([0, *map(len, lists)]), np.fromiter(chain.from_iterable(lists), np.int64)


class _Postings(NamedTuple):
    """A block of rows: how many words each has, and how often each word is in each row, sorted by word."""

    lengths: NDArray[Any]
    words: NDArray[Any]
    rows: NDArray[Any]
    repeats: NDArray[Any]


class Bm25(Retriever):
    """An inverted index of BM25 weights. Common words also get a dense vector, which is faster to add."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._vocabulary: dict[str, int] = {}
        blocks = [self._counted(block) for block in blocks_of(sources, _BLOCK_CHARACTERS)]
        lengths, counts = np.concatenate([block.lengths for block in blocks]), np.zeros(len(self._vocabulary), np.int64)
        for block in blocks:
            np.add.at(counts, block.words, 1)
        self._size, self._edges = len(lengths), np.append(0, counts.cumsum())
        idf = np.log(1 + (self._size - counts + 0.5) / (counts + 0.5)).astype(np.float32)
        saturation = _K1 * (1 - _B + _B * lengths / lengths.mean())
        self._rows, self._weights = np.empty(self._edges[-1], np.uint32), np.empty(self._edges[-1], np.float32)
        ends, first_row = self._edges[:-1].copy(), 0
        for own_lengths, words, rows, repeats in blocks:  # Each block's postings of a word follow the last one's.
            places = ends[words] + np.arange(len(words)) - np.searchsorted(words, words)
            self._rows[places] = rows + first_row
            self._weights[places] = idf[words] * (repeats / (saturation[rows + first_row] + repeats))
            np.add.at(ends, words, 1)
            first_row += len(own_lengths)
        common = [word for word in np.argsort(-counts)[:_MAX_COMMON_WORDS] if counts[word] * _RARITY > self._size]
        self._dense_line, self._dense = np.full(len(counts), -1), np.zeros((len(common), self._size), np.float32)
        for line, word in enumerate(common):
            self._dense_line[word] = line
            np.put(self._dense[line], *self._postings(word))

    def _counted(self, sources: Sequence[str]) -> _Postings:
        known = self._vocabulary
        bounds, words = _ragged([[known.setdefault(word, len(known)) for word in _words(text)] for text in sources])
        lengths, size = np.diff(bounds), len(sources)
        postings, repeats = np.unique(words * size + np.arange(size).repeat(lengths), return_counts=True)
        return _Postings(lengths, *(numbers.astype(np.int32) for numbers in (*np.divmod(postings, size), repeats)))

    def _postings(self, word: int) -> tuple[NDArray[Any], NDArray[Any]]:
        postings = slice(self._edges[word], self._edges[word + 1])
        return self._rows[postings], self._weights[postings]

    def _word_ids(self, source: str) -> list[int]:
        return [self._vocabulary[word] for word in _words(source) if word in self._vocabulary]

    def scores(self, sources: Sequence[str]) -> Iterator[Scores]:
        for source in sources:
            sums = np.zeros(self._size, np.float32)
            for word in self._word_ids(source):
                if (line := self._dense_line[word]) >= 0:
                    sums += self._dense[line]
                else:
                    np.add.at(sums, *self._postings(word))
            yield sums

    def _compiled_search(self, batch: Sequence[tuple[str, Sequence[int]]], count: int) -> list[list[int]]:
        from sagkit.retrieval.bm25_kernel import search

        queries = _ragged([self._word_ids(source) for source, _ in batch])
        exclusions = _ragged([sorted(rows) for _, rows in batch])
        scores, hits = np.full((len(batch), count), -1, np.float32), np.full((len(batch), count), -1)
        index = self._edges, self._rows, self._weights, self._dense_line, self._dense
        search(index, queries, exclusions, _BLOCK_ROWS, scores, hits)
        return [[row for row in rows if row >= 0] for rows in hits.tolist()]

    def hits(self, sources: Sequence[str], excluded_rows: Iterable[Sequence[int]], count: int) -> Iterator[list[int]]:
        if len(sources) * self._size < _COMPILED_FROM or not 0 < count <= _MAX_COMPILED_HITS:
            yield from super().hits(sources, excluded_rows, count)
            return
        queries, running = zip(sources, excluded_rows, strict=True), deque[Future[list[list[int]]]]()
        with ThreadPoolExecutor(threads := core_count()) as pool:
            # Only a few batches are held at once, since one large group makes long lists of excluded rows.
            while batch := list(islice(queries, _BATCH_QUERIES)):
                running.append(pool.submit(self._compiled_search, batch, count))
                if len(running) > threads:
                    yield from running.popleft().result()
            for future in running:
                yield from future.result()
