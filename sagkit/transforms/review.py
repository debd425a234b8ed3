"""The `review` transform, which labels each token of a draft against the reference and masks the wrong ones."""

from collections import Counter

from datasets import Dataset, DatasetDict

from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import REVIEW_COLUMNS, column, with_columns
from sagkit.languages.alignment import align
from sagkit.transforms.base import Transform


class Review(Transform):
    """Compares each `draft` with its closest reference, and masks the tokens outside their longest common subsequence.

    It adds `draft_tokens`, `draft_labels`, `mask_spans` and `masked_draft`, and has no settings. It reads the answers.
    """

    name = "review"
    needs = ("draft", "target")
    adds = REVIEW_COLUMNS

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        return DatasetDict({split: _reviewed(rows, language_of(record_of(data))) for split, rows in data.items()})


def _reviewed(rows: Dataset, language: str | None) -> Dataset:
    drafts = [draft or "" for draft in column(rows, "draft")]
    if "references" in rows.column_names:
        references = column(rows, "references")
    else:
        references = [[target] for target in column(rows, "target")]
    return with_columns(rows, dict(zip(REVIEW_COLUMNS, align(drafts, references, language), strict=True)))
