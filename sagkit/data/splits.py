"""Seeded selections of rows."""

import random
from collections import Counter

from datasets import Dataset, DatasetDict

from sagkit.data.record import with_step
from sagkit.data.rows import SPLITS, column
from sagkit.errors import SagkitError
from sagkit.progress import note

_VALIDATION_SHARE = 0.1
_MAX_VALIDATION_ROWS = 1000


def sample(rows: Dataset, limit: int | None, seed: int | str) -> Dataset:
    """At most `limit` of the rows, in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return rows.select(sorted(random.Random(seed).sample(range(len(rows)), limit)))


def with_validation(data: DatasetDict) -> DatasetDict:
    """`data`, with whole groups held out of train if it has no validation split.

    The seed is fixed, so that runs with different training seeds are chosen on the same rows.
    """
    if "validation" in data:
        return data
    groups = column(data["train"], "group")
    sizes = Counter(groups)
    if len(sizes) < 2:
        raise SagkitError("All training rows are one problem, so none can be held out. Add rows of others.")
    order = sorted(sizes)
    random.Random(0).shuffle(order)
    wanted = min(_VALIDATION_SHARE * len(groups), _MAX_VALIDATION_ROWS)
    held, count = set(), 0
    for group in order:
        # A group far larger than the share would take most of the training rows with it.
        if count < wanted and sizes[group] <= max(2 * wanted, min(sizes.values())):
            held.add(group)
            count += sizes[group]
    splits = dict(data) | {
        split: data["train"].select([index for index, group in enumerate(groups) if (group in held) == is_held])
        for split, is_held in (("train", False), ("validation", True))
    }
    note(f"There is no validation split, so {count} of {len(groups)} training rows are held out, by group.")
    result = DatasetDict({split: splits[split] for split in SPLITS if split in splits})
    return with_step(result, data, {"name": "hold_out", "settings": {"rows": count}, "dropped": {}})
