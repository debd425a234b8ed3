"""What every retriever does: rank the rows of the memory for a source."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]


class Retriever(ABC):
    @abstractmethod
    def scores(self, sources: Sequence[str]) -> Iterator[Scores]:
        """Each source's likeness to every row."""

    def hits(self, sources: Sequence[str], barred: Iterable[Sequence[int]], count: int) -> Iterator[list[int]]:
        """For each source, the `count` most similar rows that are not `barred` to it, best first."""
        return (best_rows(scores, own, count) for scores, own in zip(self.scores(sources), barred, strict=True))


def best_rows(scores: Scores, barred: Sequence[int], count: int) -> list[int]:
    """Fewer than `count` if too many are barred. Ties go to the earlier row. It overwrites `scores`."""
    scores[barred] = -np.inf
    rows: list[int] = []
    while len(rows) < count and scores[best := int(scores.argmax())] > -np.inf:
        rows.append(best)
        scores[best] = -np.inf
    return rows
