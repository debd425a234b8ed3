"""A transform and a trainer from outside sagkit: `pip install ./examples/plugin`."""

from collections import Counter

from datasets import DatasetDict

import sagkit
from sagkit.trainers import Trainer


class Shorter(sagkit.Transform):
    """`--mode shorter` removes training rows whose target has more than `limit` characters."""

    name = "shorter"
    needs = ("target",)

    limit: int = 200

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        kept = data["train"].filter(lambda row: len(row["target"]) <= self.limit)
        dropped["too_long"] += len(data["train"]) - len(kept)
        return DatasetDict({**data, "train": kept})


class SecondHit(Trainer):
    """`train second-hit` is RAG that sees the second-best hit in every other epoch."""

    retrieves = True

    def fit(self) -> None:
        harder = sagkit.Rag(rank=2)(DatasetDict(train=self.train))["train"]
        for epoch in self.generator_epochs():
            self.train_generator(harder if epoch % 2 else self.train)
