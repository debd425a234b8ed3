"""The ids and groups of datasets that are being merged, which may collide, or give one problem two names."""

from collections.abc import Sequence
from itertools import combinations

from datasets import Dataset, DatasetDict

from sagkit.core.progress import note, warn
from sagkit.data.schema.judgements import base_id
from sagkit.data.schema.rows import SPLITS, cells, column, with_columns
from sagkit.data.schema.text import source_key
from sagkit.data.schema.validation import default_group


def _has_default_group(source: str, group: str) -> bool:
    prefix = group.partition("-")[0]
    return prefix in SPLITS and group == default_group(prefix, source)


def _named_groups(part: DatasetDict) -> set[str]:
    pairs = (pair for rows in part.values() for pair in zip(column(rows, "source"), column(rows, "group"), strict=True))
    return {group for source, group in pairs if not _has_default_group(source, group)}


def _new_names(names: Sequence[set[str]]) -> list[dict[str, str]]:
    """For each input, a free name for each of its `names` that an earlier input has, with its number in front."""
    taken, earlier, renamings = set[str]().union(*names), set[str](), []
    for number, own in enumerate(names, start=1):
        renaming = {}
        for name in sorted(own & earlier):
            free = name
            while free in taken:
                free = f"{number}:{free}"
            renaming[name] = free
            taken.add(free)
        renamings.append(renaming)
        earlier |= own
    return renamings


def _file_groups(part: DatasetDict) -> dict[str, set[str]]:
    """The texts of each group that is named after its rows' `path`, as `extract` names them."""
    texts: dict[str, set[str]] = {}
    for rows in part.values():
        for path, group, *own in zip(
            *(cells(rows, name) for name in ("path", "group", "source", "target")), strict=True
        ):
            if path == group:
                texts.setdefault(group, set()).update(filter(None, map(source_key, own)))
    return texts


def _group_renamings(
    parts: Sequence[DatasetDict], named: Sequence[set[str]], labels: Sequence[str]
) -> list[dict[str, str]]:
    """A user's name means one problem everywhere. Two repositories' `utils.py` are one only if they share a text."""
    files, renamings = list(map(_file_groups, parts)), list[dict[str, str]]()
    for own, free in zip(files, _new_names(named), strict=True):
        renaming = {}
        for name in free.keys() & own.keys():
            earlier = zip(files, renamings, strict=False)
            same_file = (new.get(name, name) for texts, new in earlier if own[name] & texts.get(name, set()))
            renaming[name] = next(same_file, free[name])
        renamings.append(renaming)
    chosen = (groups - own.keys() for groups, own in zip(named, files, strict=True))
    for (first, groups), (second, others) in combinations(zip(labels, chosen, strict=True), 2):
        if shared := groups & others:
            warn(
                f"{len(shared):,} group(s), such as {min(shared)!r}, are in both {first} and {second}, and each is "
                "taken for one problem. If the names match only by chance, add --separate-groups."
            )
    return renamings


def reconcile_groups(parts: Sequence[DatasetDict], labels: Sequence[str], separate: bool) -> None:
    """Rename the groups that collide, and give a row with a default group that of another row with its source."""
    named = list(map(_named_groups, parts))
    renamings = _new_names(named) if separate else _group_renamings(parts, named, labels)
    for split in SPLITS:
        present = [(part, own, new) for part, own, new in zip(parts, named, renamings, strict=True) if split in part]
        group_of: dict[str, str] = {}
        for is_named in (True, False):
            for part, own, new in present:
                for source, group in zip(column(part[split], "source"), column(part[split], "group"), strict=True):
                    if (group in own) == is_named:
                        group_of.setdefault(source_key(source), new.get(group, group))
        for part, own, new in present:
            pairs = zip(column(part[split], "source"), column(part[split], "group"), strict=True)
            changed = [new.get(name, name) if name in own else group_of[source_key(source)] for source, name in pairs]
            part[split] = with_columns(part[split], {"group": changed})


def with_unique_ids(splits: Sequence[Dataset], split: str) -> list[Dataset]:
    """The rows that `sag` repeated as `ID#1` and so on are renamed together. `splits` has one for each input."""
    ids = [column(rows, "id") for rows in splits]
    renamings = _new_names([set(map(base_id, own)) for own in ids])
    result, count = [], 0
    for rows, own, new in zip(splits, ids, renamings, strict=True):
        renamed = [new.get(base := base_id(name), base) + name.removeprefix(base) for name in own]
        count += sum(map(str.__ne__, own, renamed))
        result.append(with_columns(rows, {"id": renamed}))
    if count:
        note(f"{count:,} {split} id(s) are in an earlier input too, so each gets its input's number, as in 2:ID.")
    return result
