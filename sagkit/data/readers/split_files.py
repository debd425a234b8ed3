"""Detection of the files that hold each split in a folder or Hub repository, from its card or their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from sagkit.core.errors import SagkitError, choices, reason
from sagkit.core.front_matter import split_card
from sagkit.core.progress import warn
from sagkit.data.schema.text import SUFFIXES, format_of

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SHARD_NUMBER = re.compile(r"\d+(-of-\d+)?")

# Files that describe a dataset, as `datasets`, sagkit, Spider and BIRD write them.
_METADATA = re.compile(r"dataset_infos?\.json|dataset_dict\.json|sagkit\.json|(\w+_)?tables\.json", re.IGNORECASE)


class SplitFiles(NamedTuple):
    """Each split's files, and the files or declared splits that hold other rows."""

    splits: dict[str, list[str]]
    unread: list[str]


def is_table(name: str) -> bool:
    """Whether a path, which is relative and has forward slashes, names a file of rows."""
    path = PurePosixPath(name)
    return format_of(path) in SUFFIXES and not (
        re.search(r"(^|/)(\.|__MACOSX)", name) or _METADATA.fullmatch(path.name)
    )


def split_named(name: str) -> str | None:
    """The split that a name such as `dev`, `conala-train.json` or `test/0001.parquet` stands for."""
    for part in reversed(name.lower().split("/")):
        splits = {SPLIT_WORDS[word] for word in re.findall("[a-z]+", part) if word in SPLIT_WORDS}
        if len(splits) == 1:
            return splits.pop()
    return None


def _declared(card: str, config: str | None, where: str) -> dict[str, list[str]]:
    """The file patterns by split that a card's metadata gives, if it gives any."""
    listed = split_card(card, f"{where}/README.md")[0].get("configs")
    try:
        configs = {entry["config_name"]: entry for entry in listed or []}
        if config is None and configs:
            marked = [name for name, entry in configs.items() if name == "default" or entry.get("default")]
            if not marked and len(configs) > 1:
                raise SagkitError(f"{where} has several configurations. Add :NAME, one of {list(configs)}.")
            config = (marked or list(configs))[0]
        if config is None:
            return {}
        if config not in configs:
            raise SagkitError(f"{where} has no configuration {config!r}. {choices(config, configs)}")
        files = configs[config].get("data_files") or []
        if isinstance(files, str) or all(isinstance(entry, str) for entry in files):
            files = [{"split": "train", "path": files}] if files else []
        return {entry["split"]: [entry["path"]] if isinstance(entry["path"], str) else entry["path"] for entry in files}
    except (KeyError, TypeError, AttributeError) as error:
        raise SagkitError(f"{where}: cannot read `configs` in README.md ({reason(error)}).") from None


def _warn_of_gaps(names: Sequence[str], where: str) -> None:
    """A partial download looks like this, and so does a sample that the user chose."""
    series = defaultdict[tuple[str, ...], set[int]](set)
    for match in filter(None, (re.fullmatch(r"(.*\D)(\d{1,6})-of-(\d{1,6})(\D.*)", name) for name in names)):
        series[match[1], match[3], match[4]].add(int(match[2]))
    for (start, total, end), numbers in series.items():
        if len(numbers) < (count := int(total)):
            first = next(number for number in range(count in numbers, count + 1) if number not in numbers)
            lacking = f"{count - len(numbers):,} of the {count:,} numbered files"
            warn(f"{where} lacks {lacking}, such as {start}{first:0{len(total)}}-of-{total}{end}. The others are read.")


def split_files(names: Sequence[str], card: str, config: str | None, where: str) -> SplitFiles:
    """The files of each split: as the card declares them, or else by their names."""
    tables = sorted(filter(is_table, names))
    _warn_of_gaps(tables, where)
    splits: dict[str, list[str]] = {}
    if declared := _declared(card, config, where):
        if len(declared) == 1 and next(iter(declared)).lower() not in SPLIT_WORDS:
            declared = {"train": next(iter(declared.values()))}  # As for a single file.
        for theirs, patterns in declared.items():
            if theirs.lower() not in SPLIT_WORDS:
                continue
            found = [name for name in tables if any(fnmatchcase(name, pattern) for pattern in patterns)]
            if not found:
                raise SagkitError(f"{where}: README.md puts {theirs} in {patterns}, but no such table is there.")
            splits.setdefault(SPLIT_WORDS[theirs.lower()], []).extend(found)
        if not splits:
            raise SagkitError(
                f"{where} has the splits {list(declared)}, and none is train, validation or test. Give one file."
            )
        return SplitFiles(splits, [f"the split {name!r}" for name in declared if name.lower() not in SPLIT_WORDS])

    for name in tables:
        if split := split_named(name) or ("train" if len(tables) == 1 else None):
            splits.setdefault(split, []).append(name)
    if not splits:
        raise SagkitError(
            f"{where} has no split files. Name them train, validation and test, ending in one of "
            f"{', '.join(SUFFIXES)}; or give one file. For aligned files or folders of programs, give the "
            "sources as the data and add --targets, or name the sides with --source-column and --target-column."
        )
    for split, files in splits.items():
        if len({_SHARD_NUMBER.sub("", name) for name in files}) > 1:
            raise SagkitError(f"{where}: {files[:5]} could each be the {split} split. Keep one.")
    return SplitFiles(splits, [name for name in tables if not any(name in files for files in splits.values())])
