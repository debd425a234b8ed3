"""The retrieval memory: an index of the training rows, whose code is given to the generator as a draft."""

from collections.abc import Iterable, Sequence

import numpy as np
from datasets import Dataset

from sagkit.core.progress import progress
from sagkit.data.schema.text import source_key
from sagkit.data.texts import Texts, hash_of, hashes_of
from sagkit.retrieval.bm25 import Bm25
from sagkit.retrieval.ranking import Retriever


class _RowsByKey:
    def __init__(self, keys: Iterable[str]) -> None:
        hashes = hashes_of(keys)
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]

    def rows(self, key: str) -> list[int]:
        wanted = np.uint64(hash_of(key))
        rows: list[int] = self._order[
            self._hashes.searchsorted(wanted) : self._hashes.searchsorted(wanted, "right")
        ].tolist()
        return rows


class RetrievalMemory:
    """The training split, searched by BM25 unless a `retriever` is given. Queries use only the source."""

    def __init__(self, train: Dataset, retriever: Retriever | None = None) -> None:
        sources, self._targets = Texts.of_column(train, "source"), Texts.of_column(train, "target")
        self._retriever = retriever or Bm25(sources)
        self._by_group = _RowsByKey(Texts.of_column(train, "group"))
        self._by_source = _RowsByKey(map(source_key, sources))

    def hits(
        self, sources: Sequence[str], groups: Sequence[str], count: int, *, training: bool = False, rank: int = 1
    ) -> list[list[str]]:
        """Return the code of each source's `count` hits from `rank` on, padded with "" if there are too few rows.

        A row's own group is excluded; for `training` rows, so is every row with the same source.
        """
        excluded_rows = (
            (self._by_group.rows(groups[index]) if groups else [])
            + (self._by_source.rows(source_key(source)) if training else [])
            for index, source in enumerate(sources)
        )
        found, skipped = [], min(rank - 1, len(self._targets))
        with progress("retrieving", len(sources)) as advance:
            for rows in self._retriever.hits(sources, excluded_rows, skipped + count):
                found.append(rows[skipped:])
                advance(1)
        codes = self._targets.at(np.array([row for rows in found for row in rows], np.int64))
        return [[next(codes) for _ in rows] + [""] * (count - len(rows)) for rows in found]

    def drafts(
        self, sources: Sequence[str], groups: Sequence[str] = (), *, training: bool = False, rank: int = 1
    ) -> list[str]:
        """The code of each source's hit at `rank`."""
        return [hit for (hit,) in self.hits(sources, groups, 1, training=training, rank=rank)]
