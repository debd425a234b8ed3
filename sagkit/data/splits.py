"""Seeded train, validation and test splits that keep each group of rows together, and seeded samples."""

import random
from collections import Counter
from collections.abc import Mapping

from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.schema.record import require_dataset, with_step
from sagkit.data.schema.rows import SPLITS, column

_SHARE = 0.1
_MAX_VALIDATION_ROWS = 1000


def sample(rows: Dataset, limit: int | None, seed: int | str) -> Dataset:
    """At most `limit` of the rows, in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return rows.select(sorted(random.Random(seed).sample(range(len(rows)), limit)))


def _held_out(data: DatasetDict, wanted: Mapping[str, float], seed: int) -> DatasetDict:
    """`data`, with whole groups moved from train until each new split has the `wanted` number of rows."""
    groups = column(data["train"], "group")
    sizes = Counter(groups)
    if len(sizes) <= len(wanted):
        raise SagkitError(
            f"The training rows are only {len(sizes)} problem(s), too few to hold out {' and '.join(wanted)}. "
            "Add rows of others, or check --group-column."
        )
    order = sorted(sizes)
    random.Random(seed).shuffle(order)
    split_of: dict[str, str] = {}
    for number, (split, size) in enumerate(wanted.items()):
        free = [group for group in order if group not in split_of]
        # A group far larger than the share would take most of the training rows with it.
        largest, count = max(2 * size, min(sizes[group] for group in free)), 0
        for group in free:
            spare = len(sizes) - len(split_of) > len(wanted) - number
            if count < size and sizes[group] <= largest and spare:
                split_of[group] = split
                count += sizes[group]
    splits = dict(data) | {
        split: data["train"].select([row for row, group in enumerate(groups) if split_of.get(group, "train") == split])
        for split in ("train", *wanted)
    }
    return DatasetDict({split: splits[split] for split in SPLITS if split in splits})


def default_validation_size(total: int) -> float:
    """The share, or the number of rows, that training holds out of `total`."""
    return _SHARE if _SHARE * total < _MAX_VALIDATION_ROWS else _MAX_VALIDATION_ROWS


def with_validation(data: DatasetDict) -> DatasetDict:
    """`data`, with whole groups held out of train if it has no validation split.

    The seed is fixed, so that runs with different training seeds are chosen on the same rows.
    """
    if "validation" in data:
        return data
    total = len(data["train"])
    size = default_validation_size(total)
    result = _held_out(data, {"validation": size * total if size < 1 else size}, 0)
    count = len(result["validation"])
    note(f"There is no validation split, so {count} of {total} training rows are held out, by group.")
    return with_step(result, data, {"name": "hold_out", "settings": {"rows": count}, "dropped": {}})


def split_data(
    data: DatasetDict, *, validation: float | None = None, test: float | None = None, seed: int = 0
) -> DatasetDict:
    """Make the held-out splits that `data` lacks, from whole groups of its training rows.

    Args:
        data: A dataset with a train split. Its existing validation and test splits do not change.
        validation: A share of train if below 1, or else a number of rows. The default is 0.1, and 0 makes no split.
        test: The size of the test split, in the same way.
        seed: The seed that chooses the groups.

    Returns:
        A new dataset with the added splits.
    """
    require_dataset(data)
    if "train" not in data:
        raise SagkitError(f"The data has no train split to take rows from, only {list(data)}.")
    total, sizes = len(data["train"]), {}
    for split, size in {"validation": validation, "test": test}.items():
        if size is not None and not (0 <= size < 1 or (size >= 1 and float(size).is_integer())):
            raise SagkitError(f"--{split} must be a share below 1, or a whole number of rows, not {size}.")
        if size and split in data:
            raise SagkitError(f"The data already has a {split} split, which stays as it is. Leave out --{split}.")
        if size != 0 and split not in data:
            sizes[split] = int(size) if size and size >= 1 else size or _SHARE
    if not sizes:
        raise SagkitError(f"There is no split left to make: the data has {list(data)}.")
    wanted = {split: size * total if size < 1 else size for split, size in sizes.items()}
    if sum(wanted.values()) >= total:
        raise SagkitError(f"Those sizes leave none of the {total:,} rows to train on. Lower --validation or --test.")
    result = _held_out(data, wanted, seed)
    for split, size in wanted.items():
        if not size / 2 <= len(result[split]) <= 2 * size + 1:
            warn(f"Groups stay whole, so {split} has {len(result[split]):,} rows, not about {size:,.0f}.")
    return with_step(result, data, {"name": "split", "settings": {**sizes, "seed": seed}, "dropped": {}})
