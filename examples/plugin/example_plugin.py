"""A transform and a trainer from outside sagkit: `pip install ./examples/plugin`."""

from collections import Counter

from datasets import DatasetDict
from pydantic import PositiveInt

import sagkit
from sagkit.trainers import RunSettings, Settings, Trainer


class Shorter(sagkit.Transform):
    """`--mode shorter` removes training rows whose target has more than `limit` characters."""

    name = "shorter"
    needs = ("target",)

    limit: int = 200

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        kept = data["train"].filter(lambda row: len(row["target"]) <= self.limit)
        dropped["too_long"] += len(data["train"]) - len(kept)
        return DatasetDict({**data, "train": kept})


class HarderSettings(Settings):
    rank: PositiveInt = 2


class SecondHitSettings(RunSettings):
    harder: HarderSettings = HarderSettings()


class SecondHit(Trainer):
    """`train second-hit` is RAG that sees the hit at `harder.rank` in every other epoch."""

    retrieves = True
    settings_class = SecondHitSettings

    def fit(self) -> None:
        harder = sagkit.Rag(rank=self.settings.harder.rank)(DatasetDict(train=self.train))["train"]
        for epoch in self.generator_epochs():
            self.train_generator(harder if epoch % 2 else self.train)
