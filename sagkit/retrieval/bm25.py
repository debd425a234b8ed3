"""BM25 over the words of the sources."""

import re
from collections.abc import Sequence

import bm25s
import numpy as np
from numpy.typing import NDArray


def _words(text: str) -> list[str]:
    # The empty word stands in for a text that has none, which bm25s can neither index nor look up.
    return re.findall(r"\w+", text.casefold()) or [""]


class Bm25:
    def __init__(self, sources: Sequence[str]) -> None:
        self._index = bm25s.BM25()
        self._index.index([_words(source) for source in sources], show_progress=False)

    def scores(self, source: str) -> NDArray[np.float32]:
        scores: NDArray[np.float32] = self._index.get_scores_from_ids(
            [number for number in self._index.get_tokens_ids(_words(source)) if number < self._terms]
        )
        return scores

    @property
    def _terms(self) -> int:
        return len(self._index.scores["indptr"]) - 1
