"""RAG: offer each row the code of the most similar training row."""

from collections import Counter

from datasets import DatasetDict
from pydantic import PositiveInt

from sagkit.data.rows import column, with_drafts
from sagkit.progress import warn
from sagkit.retrieval.memory import Memory
from sagkit.transforms.base import Transform


class Rag(Transform):
    """Sets `draft` in every split to the code of the BM25 hit at `rank` in the training split."""

    name = "rag"
    needs = ("source", "target", "group")
    adds = ("draft", "draft_origin")

    rank: PositiveInt = 1

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self.require_train(data)
        memory = Memory(data["train"])
        result = DatasetDict()
        for split, rows in data.items():
            drafts = memory.drafts(
                column(rows, "source"), column(rows, "group"), training=split == "train", rank=self.rank
            )
            if empty := drafts.count(""):
                warn(f"{empty} {split} row(s) found no code of another problem, and have an empty draft.")
            result[split] = with_drafts(rows, drafts, "retrieval")
        return result
