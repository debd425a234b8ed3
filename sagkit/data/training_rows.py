"""Which of a dataset's training rows a run may learn from and retrieve."""

import numpy as np
from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.data.overlap.split_comparison import PARTS, SplitComparison
from sagkit.data.schema.answers import answer_flags, require_answers
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import each_cell, selected
from sagkit.data.schema.text import source_key


def repeats_of_test(data: DatasetDict) -> set[int]:
    """The training rows that have a test row's source, group or answer. A trivial answer, as `pass` is, is no match.

    A benchmark of the catalogue has none, since others' scores come from its published splits.
    """
    if not (len(data.get("train", ())) and len(data.get("test", ()))) or "modified_files" in record_of(data):
        return set()
    comparison = SplitComparison(DatasetDict(train=data["train"], test=data["test"]))
    asked = set(map(source_key, each_cell(data["test"], "source"))) - {""}
    rows = {row for row, source in enumerate(each_cell(data["train"], "source")) if source_key(source) in asked}
    return rows.union(*(comparison.exact(part, "train", "test").seen for part in PARTS))


def usable_rows(
    data: DatasetDict, *, keep_repeats: bool = False, keep_unanswered: bool = False
) -> tuple[DatasetDict, dict[str, int]]:
    """Return `data` without the training rows that have no answer or repeat a test row, and the count of each kind."""
    blank = {row for row, has_answer in enumerate(answer_flags(data["train"])) if not has_answer}
    if keep_unanswered:
        require_answers("training", data["train"])
        blank = set()
    repeats = set() if keep_repeats else repeats_of_test(data) - blank
    if not (blank or repeats):
        return data, {}
    kept = np.delete(np.arange(len(data["train"])), [*blank, *repeats])
    if not len(kept):
        require_answers("training", data["train"])
        raise SagkitError(
            f"No training row is left: {len(blank):,} have no answer, and {len(repeats):,} repeat a test row. "
            "Check --target-column, and that train is not a copy of test. If the task has only a fixed set of answers, "
            "add --set keep_test_repeats=true."
        )
    counts = {reason: len(rows) for reason, rows in (("no_answer", blank), ("repeats_test", repeats)) if rows}
    return DatasetDict({**data, "train": selected(data["train"], kept)}), counts
