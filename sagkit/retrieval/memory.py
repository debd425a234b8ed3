"""The retrieval memory: an index of the training rows, whose code is given to the generator as a draft."""

from collections import defaultdict
from collections.abc import Sequence

from datasets import Dataset

from sagkit.core.progress import progress
from sagkit.data.schema.rows import column
from sagkit.data.schema.text import source_key
from sagkit.retrieval.bm25 import Bm25
from sagkit.retrieval.ranking import Retriever


class RetrievalMemory:
    """The training split, searched by BM25 unless a `retriever` is given. Queries use only the source."""

    def __init__(self, train: Dataset, retriever: Retriever | None = None) -> None:
        sources = column(train, "source")
        self._targets = column(train, "target")
        self._retriever = retriever or Bm25(sources)
        self._by_group: dict[str, list[int]] = defaultdict(list)
        self._by_source: dict[str, list[int]] = defaultdict(list)
        for index, (source, group) in enumerate(zip(sources, column(train, "group"), strict=True)):
            self._by_group[group].append(index)
            self._by_source[source_key(source)].append(index)

    def hits(
        self, sources: Sequence[str], groups: Sequence[str], count: int, *, training: bool = False, rank: int = 1
    ) -> list[list[str]]:
        """Return the code of each source's `count` hits from `rank` on, padded with "" if there are too few rows.

        A row's own group is excluded; for `training` rows, so is every row with the same source.
        """
        excluded_rows = (
            (self._by_group.get(groups[index], []) if groups else [])
            + (self._by_source.get(source_key(source), []) if training else [])
            for index, source in enumerate(sources)
        )
        found, skipped = [], min(rank - 1, len(self._targets))
        with progress("retrieving", len(sources)) as advance:
            for rows in self._retriever.hits(sources, excluded_rows, skipped + count):
                code = [self._targets[row] for row in rows[skipped:]]
                found.append(code + [""] * (count - len(code)))
                advance(1)
        return found

    def drafts(
        self, sources: Sequence[str], groups: Sequence[str] = (), *, training: bool = False, rank: int = 1
    ) -> list[str]:
        """The code of each source's hit at `rank`."""
        return [hit for (hit,) in self.hits(sources, groups, 1, training=training, rank=rank)]
