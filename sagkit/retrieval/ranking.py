"""The base class of retrievers, and top-k selection."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]


class Retriever(ABC):
    @abstractmethod
    def scores(self, sources: Sequence[str]) -> Iterator[Scores]:
        """Each source's similarity to every row."""

    def hits(self, sources: Sequence[str], excluded_rows: Iterable[Sequence[int]], count: int) -> Iterator[list[int]]:
        """For each source, the `count` most similar rows that are not among its `excluded_rows`, best first."""
        return (
            top_k(scores, excluded, count) for scores, excluded in zip(self.scores(sources), excluded_rows, strict=True)
        )


def top_k(scores: Scores, excluded_rows: Sequence[int], count: int) -> list[int]:
    """Return up to `count` best rows that are not excluded. Ties go to the earlier row. `scores` is overwritten."""
    scores[excluded_rows] = -np.inf
    rows: list[int] = []
    while len(rows) < count and scores[best := int(scores.argmax())] > -np.inf:
        rows.append(best)
        scores[best] = -np.inf
    return rows
