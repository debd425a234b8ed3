"""The `rag` transform: retrieval augmentation, which gives each row the most similar training row's code as a draft."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from datasets import Dataset, DatasetDict
from pydantic import PositiveInt

from sagkit.core.progress import warn
from sagkit.data.overlap.draft_leaks import RETRIEVAL
from sagkit.data.schema.answers import answered_rows, require_answers
from sagkit.data.schema.rows import column, digest_of, each_cell, mapped, with_drafts
from sagkit.retrieval.loading import BM25, dense_retriever, load_embedder, retriever_kind
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Transform
from sagkit.transforms.shards import hub_commit, map_shards


class Rag(Transform):
    """Sets `draft` in every split to the code of a similar training row. A training row never gets its own group's.

    Rows with no answer get a draft too, and are never retrieved.

    Args:
        rank: Which hit to take, where 1 is the most similar.
        retriever: "bm25", a run that has a dense retriever, or a sentence encoder's name or folder.
        hybrid: Whether to combine a dense retriever with BM25.
    """

    name = "rag"
    needs = ("source", "target", "group")
    adds = ("draft", "draft_origin")
    paths = ("retriever",)

    rank: PositiveInt = 1
    retriever: str | Path = BM25
    hybrid: bool = False

    def check(self, data: DatasetDict) -> None:
        self.require_train(data)
        if retriever_kind(str(self.retriever), self.hybrid) != BM25:
            load_embedder(str(self.retriever))

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self.require_train(data)
        require_answers(self.name, data["train"])
        queries = _Queries(self, answered_rows(data["train"].select_columns(list(self.needs))))
        is_dense = retriever_kind(str(self.retriever), self.hybrid) != BM25

        def key() -> object:
            return digest_of(queries.train), is_dense and hub_commit(self.retriever)

        return _reported((split, rows) for split, rows, _ in map_shards(self, data, queries, key, loads_model=is_dense))


@dataclass
class _Queries:
    """The work on a shard. Each worker indexes the `train` rows once."""

    rag: Rag
    train: Dataset

    @cached_property
    def _memory(self) -> RetrievalMemory:
        name, hybrid = str(self.rag.retriever), self.rag.hybrid
        is_dense = retriever_kind(name, hybrid) != BM25
        return RetrievalMemory(
            self.train, dense_retriever(self.train, load_embedder(name), hybrid) if is_dense else None
        )

    def __call__(self, shard: Shard, tally: Tally) -> Dataset:
        return _with_hits(self._memory, self.rag.rank, shard.split, shard.rows)


def _with_hits(memory: RetrievalMemory, rank: int, split: str, rows: Dataset) -> Dataset:
    drafts = memory.drafts(column(rows, "source"), column(rows, "group"), training=split == "train", rank=rank)
    return with_drafts(rows, drafts, RETRIEVAL)


def _reported(splits: Iterable[tuple[str, Dataset]]) -> DatasetDict:
    data = DatasetDict(splits)
    for split, rows in data.items():
        if empty := sum(not draft for draft in each_cell(rows, "draft")):
            warn(f"{empty} {split} row(s) found no code of another problem, and have an empty draft.")
    return data


def with_hits(data: DatasetDict, memory: RetrievalMemory, rank: int = 1) -> DatasetDict:
    return _reported((split, mapped(rows, partial(_with_hits, memory, rank, split))) for split, rows in data.items())
