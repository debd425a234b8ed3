"""Dense retrieval by exact cosine similarity, and its hybrid with BM25."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sagkit.retrieval.ranking import Retriever, Scores

if TYPE_CHECKING:
    from sagkit.retrieval.embedder import Embedder, Vectors

# Sources are scored a block at a time. A block's scores take 64 MB.
_BLOCK_SCORES = 2**24


class Dense(Retriever):
    def __init__(self, embedder: "Embedder", keys: "Vectors") -> None:
        self._embedder, self._keys = embedder, keys

    def scores(self, sources: Sequence[str]) -> Iterator[Scores]:
        if not sources:
            return
        queries, size = self._embedder.vectors(sources, "source"), max(1, _BLOCK_SCORES // len(self._keys))
        for start in range(0, len(queries), size):
            yield from queries[start : start + size] @ self._keys.T


def _z_scores(scores: Scores) -> Scores:
    standard: Scores = (scores - scores.mean()) / (scores.std() or 1)
    return standard


class Hybrid(Retriever):
    """Sums two retrievers' scores, after standardising each over the rows."""

    def __init__(self, *parts: Retriever) -> None:
        self._parts = parts

    def scores(self, sources: Sequence[str]) -> Iterator[Scores]:
        for first, second in zip(*(part.scores(sources) for part in self._parts), strict=True):
            yield _z_scores(first) + _z_scores(second)
