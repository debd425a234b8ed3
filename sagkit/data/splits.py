"""Seeded train, validation and test splits that keep the rows of each problem together, and seeded samples."""

import random
from array import array
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.overlap.draft_leaks import model_inputs
from sagkit.data.overlap.split_comparison import SplitComparison
from sagkit.data.schema.answers import scorable_flags
from sagkit.data.schema.record import Step, record_of, require_dataset, with_step
from sagkit.data.schema.rows import SPLITS, selected, table_of
from sagkit.data.schema.text import source_key
from sagkit.data.texts import BLANK, Flags, Hashes, Indices, Texts, first_equal, hashes_of, is_repeat

_SHARE = 0.1
_MAX_VALIDATION_ROWS = 1000


class _EqualRows(NamedTuple):
    """Sets of rows that have something in common. Each member has its row number, and the number of its set."""

    rows: Indices = np.zeros(0, np.int64)
    sets: Indices = np.zeros(0, np.int64)


def sample(rows: Dataset, limit: int | None, seed: int | str) -> Dataset:
    """At most `limit` of the rows, in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return rows.select(sorted(random.Random(seed).sample(range(len(rows)), limit)))


def _is_published(data: DatasetDict) -> bool:
    """Whether these are a catalogue entry's rows, whose splits must stay those that recorded scores were made on."""
    record = record_of(data)
    return "modified_files" in record and all(step["name"] != "mined" for step in record["steps"])


def _counted_rows(data: DatasetDict) -> Flags:
    """Whether each training row counts towards a split's size: if any can be scored, only those do."""
    flags = np.array(scorable_flags(data["train"]), bool)
    return flags if flags.any() and not _is_published(data) else np.ones_like(flags)


def _equal_rows(data: DatasetDict) -> _EqualRows:
    """Each set of training rows that have one source or one answer, any reference included."""
    train, found = data["train"], _EqualRows()

    def with_sets(rows: Indices, keys: Hashes, most: int) -> _EqualRows:
        sets = first_equal(keys)
        is_new = ~is_repeat(sets * len(train) + rows)
        rows, sets = rows[is_new], sets[is_new]
        sizes = np.bincount(sets)[sets]
        is_kept, first = (sizes > 1) & (sizes <= most), found.sets.max(initial=-1) + 1
        return _EqualRows(np.append(found.rows, rows[is_kept]), np.append(found.sets, sets[is_kept] + first))

    sources = hashes_of(map(source_key, Texts.of_column(train, "source")))
    found = with_sets(np.flatnonzero(sources != BLANK), sources[sources != BLANK], len(train))
    comparison = SplitComparison(DatasetDict(rows=train))
    found = with_sets(*comparison.row_keys("source", "rows"), len(train))
    # An answer that every row has cannot be kept out of any split, however few the rows are.
    return with_sets(*comparison.row_keys("target", "rows"), len(train) - 1)


def _problems(groups: Indices, equal_rows: _EqualRows) -> Indices:
    """Each row's problem, which is all the groups that equal rows link. It has the number of the first of them."""
    parents, linked = array("q", range(len(groups))), groups[equal_rows.rows]

    def root(group: int) -> int:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    firsts = linked[first_equal(equal_rows.sets)]
    for pair in zip(linked[linked != firsts], firsts[linked != firsts], strict=True):
        first, last = sorted(map(root, pair))
        parents[last] = first
    return np.fromiter(map(root, groups), np.int64)


def _assigned(problems: Indices, groups: Indices, counted: Flags, wanted: Mapping[str, float], seed: int) -> Indices:
    """Each row's split: 0 for train, and from 1 for those `wanted`.

    Whole problems leave train until each new split has its number of `counted` rows.
    """
    sizes = np.bincount(problems[counted], minlength=len(problems))
    is_joined = np.bincount(problems[problems != groups], minlength=len(problems)) > 0
    shuffled = array("q", np.flatnonzero(sizes))
    random.Random(seed).shuffle(shuffled)
    order, split_of, left = np.array(shuffled), np.zeros(len(problems), np.int64), len(shuffled)
    for number, size in enumerate(wanted.values()):
        free = order[split_of[order] == 0]
        # A score should not rest on one popular answer, so those come last.
        free = free[np.argsort(is_joined[free] & (sizes[free] > size / 2), kind="stable")]
        # A problem far larger than the share would take most of the training rows with it.
        largest, count = max(2 * size, sizes[free].min(initial=len(problems))), 0
        for problem in free[sizes[free] <= largest]:
            if count >= size or left <= len(wanted) - number:
                break
            split_of[problem] = number + 1
            count, left = count + sizes[problem], left - 1
    return split_of[problems]


def _held_out(
    data: DatasetDict, wanted: Mapping[str, float], seed: int, equal_rows: _EqualRows
) -> tuple[DatasetDict, dict[str, int]]:
    """`data` with the `wanted` splits, which share no group or `equal_rows` with train, and what was dropped."""
    # Groups are numbered in the order of their names, so the seed's choice does not depend on the order of the rows.
    ranks = pc.rank(table_of(data["train"].select_columns("group"))["group"], tiebreaker="dense")
    groups, counted = ranks.to_numpy().astype(np.int64) - 1, _counted_rows(data)
    if (count := len(np.unique(groups[counted]))) <= len(wanted):
        raise SagkitError(
            f"The training rows{'' if counted.all() else ' that have answers or tests'} are only {count} problem(s), "
            f"too few to hold out {' and '.join(wanted)}. Add rows of others, or check --group-column."
        )
    places = _assigned(_problems(groups, equal_rows), groups, counted, wanted, seed)
    by_group = _assigned(groups, groups, counted, wanted, seed)
    sizes, group_sizes = (np.bincount(own[counted], minlength=len(wanted) + 1)[1:] for own in (places, by_group))
    if np.any(2 * sizes < np.minimum(list(wanted.values()), group_sizes)):
        # Equal rows chain too many groups into one problem, so it is cut where the groups meet.
        places = by_group
    is_held = places[equal_rows.rows] > 0
    repeats = np.unique(equal_rows.rows[np.isin(equal_rows.sets, equal_rows.sets[is_held]) & ~is_held])
    places[repeats] = -1
    if not counted[places == 0].any():
        raise SagkitError(
            f"The training rows have too few different sources and answers to hold out {' and '.join(wanted)}. "
            "Add rows of other problems."
        )
    if len(repeats):
        note(f"Too many groups are linked to stay together, so {len(repeats):,} row(s) that would leak are dropped.")
    splits = dict(data) | {
        split: selected(data["train"], np.flatnonzero(places == place))
        for place, split in enumerate(("train", *wanted))
    }
    result = DatasetDict({split: splits[split] for split in SPLITS if split in splits})
    return result, {"repeats_held_out": len(repeats)} if len(repeats) else {}


def default_validation_size(total: int) -> float:
    """The share, or the number of rows, that training holds out of `total`."""
    return _SHARE if _SHARE * total < _MAX_VALIDATION_ROWS else _MAX_VALIDATION_ROWS


def with_validation(data: DatasetDict, *, groups_only: bool = False) -> DatasetDict:
    """`data`, with whole problems held out of train if it has no validation split.

    The seed is fixed, so that runs with different training seeds are chosen on the same rows. With `groups_only`, as
    in a catalogue entry, equal rows of different groups may be parted.
    """
    if "validation" in data:
        return data
    total = int(_counted_rows(data).sum())
    size = default_validation_size(total)
    equal_rows = _EqualRows() if groups_only or _is_published(data) else _equal_rows(data)
    result, dropped = _held_out(data, {"validation": size * total if size < 1 else size}, 0, equal_rows)
    count = len(result["validation"])
    note(f"There is no validation split, so {count} of {total} training rows are held out, by group.")
    return model_inputs(with_step(result, data, Step(name="hold_out", settings={"rows": count}, dropped=dropped)))


def split_data(
    data: DatasetDict, *, validation: float | None = None, test: float | None = None, seed: int = 0
) -> DatasetDict:
    """Make the held-out splits that `data` lacks, from whole problems of its training rows.

    Rows stay together if they have one group, one source or one answer. In a catalogue entry, only groups count.
    Drafts and masks that were made from the answers of the held-out rows are removed. If some rows have an answer or
    tests, the sizes count only those, and problems with neither stay in train.

    Args:
        data: A dataset with a train split. Its existing validation and test splits keep their rows.
        validation: A share of train if below 1, or else a number of rows. The default is 0.1, and 0 makes no split.
        test: The size of the test split, in the same way.
        seed: The seed that chooses the problems.

    Returns:
        A new dataset with the added splits.
    """
    require_dataset(data)
    if "train" not in data:
        raise SagkitError(f"The data has no train split to take rows from, only {list(data)}.")
    total, sizes = int(_counted_rows(data).sum()), {}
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
        rows = f"{total:,} rows{' with answers or tests' * (total < len(data['train']))}"
        raise SagkitError(f"Those sizes leave none of the {rows} to train on. Lower --validation or --test.")
    if total < len(data["train"]):
        note(f"The sizes count only the {total:,} of {len(data['train']):,} rows that have an answer or tests.")
    elif not any(scorable_flags(data["train"])):
        note("No row has an answer or tests, so the held-out rows can score nothing until they get some.")
    result, dropped = _held_out(data, wanted, seed, _EqualRows() if _is_published(data) else _equal_rows(data))
    for split, size in wanted.items():
        count = sum(scorable_flags(result[split])) or len(result[split])
        if not size / 2 <= count <= 2 * size + 1:
            warn(f"Problems stay whole, so {split} has {count:,} rows, not about {size:,.0f}.")
    return model_inputs(with_step(result, data, Step(name="split", settings={**sizes, "seed": seed}, dropped=dropped)))
