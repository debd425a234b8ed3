"""Holding training rows out from the generator, so that its drafts of them have realistic errors."""

import random
from collections import defaultdict

from datasets import Dataset

from sagkit.core.errors import SagkitError
from sagkit.data.schema.rows import column

_MAX_SHARE = 1 / 3


def hold_out(train: Dataset, count: int, seed: int) -> tuple[Dataset, Dataset]:
    """Split `train` into the generator's rows and about `count` others, by group. Rows with tests go out first."""
    groups = defaultdict(list)
    for row, group in enumerate(column(train, "group")):
        groups[group].append(row)
    if len(groups) < 2:
        raise SagkitError("Repair holds some training rows out, and all are in one group. Add rows.")
    tests = column(train, "tests") if "tests" in train.column_names else [None] * len(train)
    order, held = random.Random(f"{seed}:held out").sample(list(groups.values()), len(groups)), set[int]()
    for rows in sorted(order, key=lambda rows: not tests[rows[0]])[:-1]:
        if len(held) < min(count, _MAX_SHARE * len(train)):
            held.update(rows)
    return train.select([row for row in range(len(train)) if row not in held]), train.select(sorted(held))
