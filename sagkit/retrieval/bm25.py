"""BM25 over the words of the sources.

Every query scores every row, so the time goes into moving scores through the processor's caches. The top hit is
therefore sought with 16-bit scores, and exact ones decide only among the rows that these cannot tell apart.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import bm25s
import numpy as np
from numpy.typing import NDArray

from sagkit.retrieval.ranking import Retriever, Scores, top_k

# A word is common if more than one row in `_RARITY` has it. Each such word keeps a score for every row.
_RARITY, _MOST_COMMON_WORDS = 16, 256
_MOST_UNITS = 2**16 - 2


def _words(text: str) -> list[str]:
    # The empty word stands in for a text that has none, which bm25s cannot index.
    return re.findall(r"\w+", text.casefold()) or [""]


class _Index:
    """An inverted index of BM25 weights. Common words also get a dense row, which is faster to add."""

    def __init__(self, edges: list[int], rows: NDArray[Any], weights: NDArray[Any], size: int) -> None:
        self._edges, self._rows, self._weights, self._size = edges, rows, weights, size
        counts = np.diff(edges)
        common = [int(word) for word in np.argsort(-counts)[:_MOST_COMMON_WORDS] if counts[word] * _RARITY > size]
        self._dense = dict(zip(common, np.zeros((len(common), size), weights.dtype), strict=True))
        for word, line in self._dense.items():
            np.put(line, *self._postings(word))

    def _postings(self, word: int) -> tuple[NDArray[Any], NDArray[Any]]:
        postings = slice(self._edges[word], self._edges[word + 1])
        return self._rows[postings], self._weights[postings]

    def sums(self, words: Sequence[int], start: int = 0) -> NDArray[Any]:
        sums = np.full(self._size, start, self._weights.dtype)
        for word in words:
            if word in self._dense:
                sums += self._dense[word]
            else:
                np.add.at(sums, *self._postings(word))
        return sums

    def sums_of(self, words: Sequence[int], rows: NDArray[Any]) -> NDArray[Any]:
        """What `sums` gives for some rows, to the last bit."""
        sums = np.zeros(len(rows), self._weights.dtype)
        for postings, weights in map(self._postings, words):
            places = np.minimum(postings.searchsorted(rows), len(postings) - 1)
            sums += weights[places] * (postings[places] == rows)
        return sums


class Bm25(Retriever):
    def __init__(self, sources: Sequence[str]) -> None:
        self._numbers: dict[str, int] = {}
        texts = [[self._numbers.setdefault(word, len(self._numbers)) for word in _words(one)] for one in sources]
        index = bm25s.BM25()
        index.index((texts, self._numbers), create_empty_token=False, show_progress=False)
        edges, rows, weights = (index.scores[part] for part in ("indptr", "indices", "data"))
        # The unit is the finest with which the sums for nearly all of these sources would fit.
        most = np.maximum.reduceat(weights, edges[:-1])
        usual = np.quantile([most[text].sum() for text in texts[:: len(texts) // 1000 + 1]], 0.99)
        unit = max(usual, most.max()) / _MOST_UNITS
        self._most_units = np.rint(most / unit).tolist()
        shared = edges.tolist(), rows.astype(np.intp)
        self._exact = _Index(*shared, weights, len(texts))
        self._quantized = _Index(*shared, np.rint(weights / unit).astype(np.uint16), len(texts))

    def _word_ids(self, source: str) -> list[int]:
        return [self._numbers[word] for word in _words(source) if word in self._numbers]

    def scores(self, sources: Sequence[str]) -> Iterator[Scores]:
        return (self._exact.sums(self._word_ids(source)) for source in sources)

    def _top_hit(self, words: Sequence[int], excluded_rows: Sequence[int]) -> list[int]:
        sums = self._quantized.sums(words, start=1)
        sums[excluded_rows] = 0
        # Each word may be half a unit out, in either of two rows. The rest is for the rounding of the exact sums.
        rows = np.flatnonzero(sums >= max(int(sums.max()) - len(words) * 9 // 8 - 1, 1))
        return [int(rows[self._exact.sums_of(words, rows).argmax()])] if len(rows) > 1 else list(map(int, rows))

    def hits(self, sources: Sequence[str], excluded_rows: Iterable[Sequence[int]], count: int) -> Iterator[list[int]]:
        for words, excluded in zip(map(self._word_ids, sources), excluded_rows, strict=True):
            if count == 1 and sum(self._most_units[word] for word in words) <= _MOST_UNITS:
                yield self._top_hit(words, excluded)
            else:
                yield top_k(self._exact.sums(words), excluded, count)
