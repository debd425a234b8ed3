"""The `review` transform, which labels each token of a draft against the reference and masks the wrong ones."""

from collections import Counter
from functools import partial
from itertools import count

import pyarrow as pa
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.schema.answers import answer_flags, answered_rows, missing_answers
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import REVIEW_COLUMNS, cells, column, has_answers, with_columns
from sagkit.languages.alignment import align
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Transform
from sagkit.transforms.shards import map_shards


class Review(Transform):
    """Compares each `draft` with its closest reference, and masks the tokens outside their longest common subsequence.

    It adds `draft_tokens`, `draft_labels`, `mask_spans` and `masked_draft`, which are made from the answers. So they
    are empty in validation and test rows, and in rows with no answer.

    Args:
        oracle: Whether to review the validation and test rows too. The dataset then says that it has an oracle's help.
    """

    name = "review"
    needs = ("draft", "target")
    adds = REVIEW_COLUMNS

    oracle: bool = False

    def check(self, data: DatasetDict) -> None:
        if not (self.oracle or "train" in data):
            raise SagkitError(
                f"review masks only training rows, and the data has only {list(data)}. To mask held-out rows from "
                "their answers, add --set review.oracle=true."
            )

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self.check(data)
        asked = list(data) if self.oracle else ["train"]
        if not (splits := [split for split in asked if has_answers(data[split])]):
            raise SagkitError(missing_answers(self.name, data[asked[0]], " or ".join(asked)))
        result = DatasetDict()
        for split, rows, tally in map_shards(self, data, partial(_reviewed, splits), splits):
            if blank := tally.total("blank"):
                note(f"{blank:,} of {len(rows):,} row(s) have no answer to review their drafts by, and get no masks.")
            result[split] = rows
        return result


def _reviewed(splits: list[str], shard: Shard, tally: Tally) -> Dataset:
    rows, answered = shard.rows, answered_rows(shard.rows)
    if shard.split in splits:
        tally.count("blank", amount=len(rows) - len(answered))
    if shard.split not in splits or not len(answered):
        return with_columns(rows, dict.fromkeys(REVIEW_COLUMNS, [None] * len(rows)))
    drafts, language = [draft or "" for draft in column(answered, "draft")], language_of(record_of(shard.data))
    answers = zip(column(answered, "target"), cells(answered, "references"), strict=True)
    columns = list(align(drafts, [references or [target] for target, references in answers], language))
    if len(answered) < len(rows):
        numbers = count()
        places = pa.array([next(numbers) if has_answer else None for has_answer in answer_flags(rows)], pa.int64())
        columns = [values.take(places) for values in columns]
    return with_columns(rows, dict(zip(REVIEW_COLUMNS, columns, strict=True)))
