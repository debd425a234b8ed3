"""Seeded train, validation and test splits that keep the rows of each problem together, and seeded samples."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress

from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.overlap.draft_leaks import model_inputs
from sagkit.data.overlap.split_comparison import SplitComparison
from sagkit.data.schema.answers import scorable_flags
from sagkit.data.schema.record import Step, record_of, require_dataset, with_step
from sagkit.data.schema.rows import SPLITS, column
from sagkit.data.schema.text import source_key

_SHARE = 0.1
_MAX_VALIDATION_ROWS = 1000


def sample(rows: Dataset, limit: int | None, seed: int | str) -> Dataset:
    """At most `limit` of the rows, in their order."""
    if limit is None or len(rows) <= limit:
        return rows
    return rows.select(sorted(random.Random(seed).sample(range(len(rows)), limit)))


def _is_published(data: DatasetDict) -> bool:
    """Whether these are a catalogue entry's rows, whose splits must stay those that recorded scores were made on."""
    record = record_of(data)
    return "modified_files" in record and all(step["name"] != "mined" for step in record["steps"])


def _counted_rows(data: DatasetDict) -> list[bool]:
    """Whether each training row counts towards a split's size: if any can be scored, only those do."""
    flags = scorable_flags(data["train"])
    return flags if any(flags) and not _is_published(data) else [True] * len(flags)


def _equal_rows(data: DatasetDict) -> list[set[int]]:
    """Each set of training rows that have one source or one answer, any reference included."""
    train = data["train"]
    comparison, by_source = SplitComparison(DatasetDict(rows=train)), dict[str, set[int]]()
    for row, source in enumerate(map(source_key, column(train, "source"))):
        if source:
            by_source.setdefault(source, set()).add(row)
    # An answer that every row has cannot be kept out of any split, however few the rows are.
    answers = [rows for rows in comparison.equal_rows("target", "rows") if len(rows) < len(train)]
    return [rows for rows in (*by_source.values(), *comparison.equal_rows("source", "rows"), *answers) if len(rows) > 1]


def _problems(groups: Sequence[str], equal_rows: Sequence[set[int]]) -> list[str]:
    """Each row's problem, which is all the groups that equal rows link. It has the name of the first of them."""
    parents = {group: group for group in groups}

    def root(group: str) -> str:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    for rows in equal_rows:
        roots = {root(groups[row]) for row in rows}
        parents |= dict.fromkeys(roots, min(roots))
    return list(map(root, groups))


def _assigned(
    problems: Sequence[str], groups: Sequence[str], counted: Sequence[bool], wanted: Mapping[str, float], seed: int
) -> list[str]:
    """Each row's split. Whole problems leave train until each new split has the `wanted` number of `counted` rows."""
    sizes = Counter(compress(problems, counted))
    joined = {problem for problem, group in zip(problems, groups, strict=True) if problem != group}
    order = sorted(sizes)
    random.Random(seed).shuffle(order)
    split_of: dict[str, str] = {}
    for number, (split, size) in enumerate(wanted.items()):
        free = [problem for problem in order if problem not in split_of]
        # A score should not rest on one popular answer, so those come last.
        free.sort(key=lambda problem: problem in joined and sizes[problem] > size / 2)
        # A problem far larger than the share would take most of the training rows with it.
        largest, count = max(2 * size, min((sizes[problem] for problem in free), default=0)), 0
        for problem in free:
            spare = len(sizes) - len(split_of) > len(wanted) - number
            if count < size and sizes[problem] <= largest and spare:
                split_of[problem] = split
                count += sizes[problem]
    return [split_of.get(problem, "train") for problem in problems]


def _held_out(
    data: DatasetDict, wanted: Mapping[str, float], seed: int, equal_rows: Sequence[set[int]]
) -> tuple[DatasetDict, dict[str, int]]:
    """`data` with the `wanted` splits, which share no group or `equal_rows` with train, and what was dropped."""
    groups, counted = column(data["train"], "group"), _counted_rows(data)
    if (count := len(set(compress(groups, counted)))) <= len(wanted):
        raise SagkitError(
            f"The training rows{'' if all(counted) else ' that have answers or tests'} are only {count} problem(s), "
            f"too few to hold out {' and '.join(wanted)}. Add rows of others, or check --group-column."
        )
    places = _assigned(_problems(groups, equal_rows), groups, counted, wanted, seed)
    by_group = _assigned(groups, groups, counted, wanted, seed)
    sizes, group_sizes = (Counter(compress(own, counted)) for own in (places, by_group))
    if any(2 * sizes[split] < min(size, group_sizes[split]) for split, size in wanted.items()):
        # Equal rows chain too many groups into one problem, so it is cut where the groups meet.
        places = by_group
    parted = (rows for rows in equal_rows if any(places[row] != "train" for row in rows))
    repeats = {row for rows in parted for row in rows if places[row] == "train"}
    if all(row in repeats for row, place in enumerate(places) if place == "train" and counted[row]):
        raise SagkitError(
            f"The training rows have too few different sources and answers to hold out {' and '.join(wanted)}. "
            "Add rows of other problems."
        )
    if repeats:
        note(f"Too many groups are linked to stay together, so {len(repeats):,} row(s) that would leak are dropped.")
    splits = dict(data) | {
        split: data["train"].select([row for row, place in enumerate(places) if place == split and row not in repeats])
        for split in ("train", *wanted)
    }
    result = DatasetDict({split: splits[split] for split in SPLITS if split in splits})
    return result, {"repeats_held_out": len(repeats)} if repeats else {}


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
    total = sum(_counted_rows(data))
    size = default_validation_size(total)
    equal_rows = [] if groups_only or _is_published(data) else _equal_rows(data)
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
    total, sizes = sum(_counted_rows(data)), {}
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
    result, dropped = _held_out(data, wanted, seed, [] if _is_published(data) else _equal_rows(data))
    for split, size in wanted.items():
        count = sum(scorable_flags(result[split])) or len(result[split])
        if not size / 2 <= count <= 2 * size + 1:
            warn(f"Problems stay whole, so {split} has {count:,} rows, not about {size:,.0f}.")
    return model_inputs(with_step(result, data, Step(name="split", settings={**sizes, "seed": seed}, dropped=dropped)))
