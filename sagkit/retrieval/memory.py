"""The retrieval memory: which training row's code is offered as a draft."""

from collections import defaultdict
from collections.abc import Sequence

from datasets import Dataset

from sagkit.data.rows import column, source_key
from sagkit.progress import progress
from sagkit.retrieval.bm25 import Bm25
from sagkit.retrieval.ranking import Retriever


class Memory:
    """The training split, searched by source. Answers play no part in choosing a hit."""

    def __init__(self, train: Dataset) -> None:
        sources = column(train, "source")
        self._targets = column(train, "target")
        self._retriever: Retriever = Bm25(sources)
        self._by_group: dict[str, list[int]] = defaultdict(list)
        self._by_source: dict[str, list[int]] = defaultdict(list)
        for index, (source, group) in enumerate(zip(sources, column(train, "group"), strict=True)):
            self._by_group[group].append(index)
            self._by_source[source_key(source)].append(index)

    def drafts(
        self, sources: Sequence[str], groups: Sequence[str] = (), *, training: bool = False, rank: int = 1
    ) -> list[str]:
        """The code of each source's hit at `rank`, or "" where there are too few rows to choose from.

        A row's own group is barred; for `training` rows, so is every row with the same source.
        """
        barred = (
            (self._by_group.get(groups[index], []) if groups else [])
            + (self._by_source.get(source_key(source), []) if training else [])
            for index, source in enumerate(sources)
        )
        drafts = []
        with progress("retrieving", len(sources)) as advance:
            for hits in self._retriever.hits(sources, barred, rank):
                drafts.append(self._targets[hits[-1]] if len(hits) == rank else "")
                advance(1)
        return drafts
