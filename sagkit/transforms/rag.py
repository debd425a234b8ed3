"""The `rag` transform: retrieval augmentation, which gives each row the most similar training row's code as a draft."""

from collections import Counter
from pathlib import Path

from datasets import DatasetDict
from pydantic import PositiveInt

from sagkit.core.progress import warn
from sagkit.data.overlap.draft_leaks import RETRIEVAL
from sagkit.data.schema.answers import answered_rows, require_answers
from sagkit.data.schema.rows import column, with_drafts
from sagkit.retrieval.loading import BM25, dense_retriever, load_embedder, retriever_kind
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.transforms.base import Transform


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
        answered, retriever = answered_rows(data["train"]), None
        if retriever_kind(str(self.retriever), self.hybrid) != BM25:
            retriever = dense_retriever(answered, load_embedder(str(self.retriever)), self.hybrid)
        return with_hits(data, RetrievalMemory(answered, retriever), self.rank)


def with_hits(data: DatasetDict, memory: RetrievalMemory, rank: int = 1) -> DatasetDict:
    result = DatasetDict()
    for split, rows in data.items():
        drafts = memory.drafts(column(rows, "source"), column(rows, "group"), training=split == "train", rank=rank)
        if empty := drafts.count(""):
            warn(f"{empty} {split} row(s) found no code of another problem, and have an empty draft.")
        result[split] = with_drafts(rows, drafts, RETRIEVAL)
    return result
