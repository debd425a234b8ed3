"""The `dedup` transform, which removes exact and near duplicates from the training split."""

from collections import Counter
from typing import Any, Literal

from datasets import DatasetDict

from sagkit.data.overlap.minhash import SIMILARITY, Similarity
from sagkit.data.overlap.split_comparison import SplitComparison
from sagkit.transforms.base import Transform, without_training_rows


class Dedup(Transform):
    """Removes each training row whose source and target both repeat an earlier row's, exactly or nearly.

    Rows stay if their answers differ in more than comments and their own variables' names, or if their drafts differ.
    A row with no answer goes if an earlier row, or any row with an answer, has its source.

    Args:
        by: With "code", a row goes if its code repeats, whatever it asks. The code is the target, or the source where
            only that is code.
        similarity: The share of two texts' tokens, from 0.8 to 1, that must lie on their longest common subsequence
            for them to be near duplicates. With None, only exact matches count.
    """

    name = "dedup"
    needs = ("source", "target", "group")

    by: Literal["pair", "code"] = "pair"
    similarity: Similarity | None = SIMILARITY

    def recorded_settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"by"} if self.by == "pair" else None)

    def check(self, data: DatasetDict) -> None:
        self.require_train(data)

    def _repeated_pairs(self, comparison: SplitComparison) -> dict[str, set[int]]:
        causes = {"duplicate": comparison.exact_repeats("train")}
        if self.similarity is not None:
            causes["near_duplicate"] = comparison.near_repeats("train", self.similarity)
        return causes

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self.check(data)
        comparison = SplitComparison(data)
        if self.by == "code":
            kinds = {"duplicate": False} | ({} if self.similarity is None else {"near_duplicate": True})
            causes = {kind: comparison.code_repeats("train", near=near) for kind, near in kinds.items()}
        else:
            causes = comparison.remove_training_rows(lambda: self._repeated_pairs(comparison))
        return without_training_rows(data, causes, dropped)
