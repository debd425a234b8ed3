"""BM25 over the words of the sources.

Scoring every row for every query grows with the square of the rows, and nearly all of that work is in the few common
words. These count for little, so the top hit can usually be proved from the rows that share a rare word.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import bm25s
import numpy as np
from numpy.typing import NDArray

from sagkit.retrieval.ranking import best_rows

# A word is common if more than one row in `_RARITY` has it. Each such word keeps a score for every row.
_RARITY, _MOST_COMMON_WORDS = 32, 512
# Sums in another order differ by far less than this share.
_ROUNDING = 1e-3


def _words(text: str) -> list[str]:
    # The empty word stands in for a text that has none, which bm25s cannot index.
    return re.findall(r"\w+", text.casefold()) or [""]


class Bm25:
    def __init__(self, sources: Sequence[str]) -> None:
        numbers: dict[str, int] = {}
        rows = [[numbers.setdefault(word, len(numbers)) for word in _words(source)] for source in sources]
        index = bm25s.BM25()
        index.index((rows, numbers), create_empty_token=False, show_progress=False)
        self._numbers, self._edges = numbers, index.scores["indptr"].tolist()
        self._rows, self._weights = index.scores["indices"].astype(np.intp), index.scores["data"]

        counts = np.diff(self._edges)
        common = [int(word) for word in np.argsort(-counts)[:_MOST_COMMON_WORDS] if counts[word] * _RARITY > len(rows)]
        self._lines = {word: line for line, word in enumerate(common)}
        self._common = np.zeros((len(common), len(rows)), np.float32)
        for word, line in zip(common, self._common, strict=True):
            own, weights = self._having(word)
            line[own] = weights
        self._most = self._common.max(1).tolist()
        self._sums = np.zeros(len(rows), np.float32)

    def _having(self, word: int) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """The rows that have the word, in order, and its weight in each."""
        own = slice(self._edges[word], self._edges[word + 1])
        return self._rows[own], self._weights[own]

    def _known(self, source: str) -> list[int]:
        return [self._numbers[word] for word in _words(source) if word in self._numbers]

    def scores(self, source: str) -> NDArray[np.float32]:
        """A new array with the likeness of `source` to each row."""
        scores = np.zeros_like(self._sums)
        for word in self._known(source):
            if word in self._lines:
                scores += self._common[self._lines[word]]
            else:
                np.add.at(scores, *self._having(word))
        return scores

    def _scores_of(self, words: Sequence[int], rows: NDArray[Any]) -> NDArray[np.float32]:
        """What `scores` gives for some rows, to the last bit."""
        scores = np.zeros(len(rows), np.float32)
        for own, weights in map(self._having, words):
            places = np.minimum(own.searchsorted(rows), len(own) - 1)
            scores += weights[places] * (own[places] == rows)
        return scores

    def _proven_best(self, words: Sequence[int], barred: Sequence[int]) -> int | None:
        """The top hit, unless a row that shares only common words could be it."""
        rare = [self._having(word) for word in words if word not in self._lines]
        if not rare:
            return None
        rows, weights = map(np.concatenate, zip(*rare, strict=True))
        np.add.at(self._sums, rows, weights)
        self._sums[barred] = -np.inf
        sums = self._sums[rows]
        self._sums[rows] = self._sums[barred] = 0

        lines = [self._lines[word] for word in words if word in self._lines]
        top, most = sums.argmax(), sum(self._most[line] for line in lines)
        reached = (sums[top] + self._common[lines, rows[top]].sum()) * (1 - _ROUNDING)
        if most >= reached:
            return None
        hopeful = np.flatnonzero(sums >= reached - most)
        rows = rows[hopeful]
        sums = sums[hopeful] + self._common[np.array(lines, np.intp)[:, None], rows].sum(0)
        rows = np.unique(rows[sums >= sums.max() * (1 - _ROUNDING)])
        return int(rows[self._scores_of(words, rows).argmax() if len(rows) > 1 else 0])

    def hits(self, sources: Sequence[str], barred: Iterable[Sequence[int]], count: int) -> Iterator[list[int]]:
        for source, own in zip(sources, barred, strict=True):
            best = self._proven_best(self._known(source), own) if count == 1 else None
            yield best_rows(self.scores(source), own, count) if best is None else [best]
