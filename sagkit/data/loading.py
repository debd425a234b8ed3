"""`load_data`, which reads a benchmark, a file, a folder, a Hub dataset or a `datasets` object into the row schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Any, TypeAlias

from datasets import Dataset, DatasetDict, load_from_disk

from sagkit.core.errors import SagkitError
from sagkit.core.front_matter import CARD, read_card
from sagkit.core.progress import warn
from sagkit.core.storage import MANIFEST, parse_stamped
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.load_entry import load_entry
from sagkit.data.catalogue.synthetic import DEMOS, demo_data
from sagkit.data.dataset_folder import open_folder
from sagkit.data.readers.databases import with_schemas
from sagkit.data.readers.formats import each_record, extract_advice
from sagkit.data.readers.hub import HUB_ID, fetch_hub_dataset
from sagkit.data.readers.paired import find_pairs, read_pairs
from sagkit.data.readers.split_files import SPLIT_WORDS, is_table, split_files, split_named
from sagkit.data.schema.columns import DATABASE_COLUMNS, Columns, RawRow, folded
from sagkit.data.schema.record import record_of, with_record
from sagkit.data.schema.rows import each_cell, each_row
from sagkit.data.schema.text import SUFFIXES, format_of
from sagkit.data.schema.validation import build_data
from sagkit.languages.table import LANGUAGES, checked_languages, language_of_files

Data: TypeAlias = str | Path | Dataset | DatasetDict
_FLAGS = {"template": "source-template", "quoting": "quoting"}
# A file such as eval.py or train.log has a split's name, and no rows.
_NEVER_ROWS = (".py", ".sh", ".ipynb", ".md", ".log", ".toml", ".sqlite", ".db")


def _read_from(
    data: DatasetDict, name: str | None, columns: Columns, *, hub: bool = False, targets: str | None = None
) -> DatasetDict:
    """Record how `data` was read, and how many steps it had then, so that a card can say how to rebuild it."""
    given = asdict(replace(columns, language=None))
    changed = {key: value for key, value in given.items() if value != getattr(Columns(), key)}
    options = {_FLAGS.get(key, f"{key}-column"): value for key, value in changed.items()}
    options |= {"targets": targets} if targets else {}
    read = {"from": name, "hub": hub, "options": options, "after_steps": len(record_of(data)["steps"])}
    return with_record(data, {"read": read})


def _from_files(splits: Mapping[str, Mapping[str, Path]], columns: Columns, where: str) -> DatasetDict:
    records = {
        split: chain.from_iterable([each_record(path, columns, name) for name, path in files.items()])
        for split, files in splits.items()
    }
    return build_data(records, columns, where)


def _with_given_record(data: DatasetDict, record: Mapping[str, Any]) -> DatasetDict:
    """`data` with a record that came with it. If that names no language, the one that its layout showed stays."""
    language = record.get("target_language") or record_of(data)["target_language"]
    return with_record(data, {**record, "target_language": language})


def _numbered(split: str, rows: Dataset) -> Iterator[RawRow]:
    return (RawRow(f"{split}, row {number}", row) for number, row in enumerate(each_row(rows), start=1))


def _from_memory(data: Dataset | DatasetDict, columns: Columns) -> DatasetDict:
    given = DatasetDict(train=data) if isinstance(data, Dataset) else data
    records: dict[str, Iterable[RawRow]] = {}
    for theirs, rows in given.items():
        split = split_named(str(theirs))
        if split is None or split in records:
            raise SagkitError(f"The splits are {list(given)}. Rename them to train, validation and test.")
        folder = Path(record_of(given).get("database_folder", ""))
        records[split] = with_schemas(_numbered(str(theirs), rows), columns, folder)
    return _with_given_record(build_data(records, columns, "The dataset"), record_of(given))


def _from_pairs(pairs: Iterable[tuple[str, Path, Path]], columns: Columns, path: Path) -> DatasetDict:
    if columns.group is not None:
        raise SagkitError(f"{path} holds only sources and targets, and no groups. Leave out --group-column.")
    records, languages = read_pairs(pairs)
    return with_record(build_data(records, Columns(), str(path)), {"name": path.resolve().name, **languages})


def _from_two(sources: Data, targets: str | Path, columns: Columns) -> DatasetDict:
    if not isinstance(sources, str | Path) or replace(columns, group=None) != Columns():
        raise SagkitError("--targets goes with a text file or a folder of sources, and with no column options.")
    paths = [Path(given).expanduser() for given in (sources, targets)]
    for path in paths:
        if not path.exists():
            raise SagkitError(f"There is no file or folder {path}.")
    data = _from_pairs([("train", paths[0], paths[1])], columns, paths[0])
    return _read_from(data, paths[0].resolve().name, columns, targets=paths[1].resolve().name)


def _unread_splits(names: Sequence[str], read: Iterable[str]) -> list[str]:
    """Files of a split that was not read: at the top in another format, or in a folder with the split's name."""
    return [
        name
        for name in sorted(names)
        if (is_table(name) and name.split("/")[0].lower() in SPLIT_WORDS)
        or ("/" not in name and name[0] != "." and format_of(Path(name)) not in (*SUFFIXES, *_NEVER_ROWS))
        if split_named(name) not in (None, *read)
    ]


def _from_folder(path: Path, names: Sequence[str], columns: Columns) -> DatasetDict:
    """Read a folder of split files, or of paired files. `names` are the paths of the files in it."""
    # Split files at the top win over anything in subfolders, such as an earlier run's copies.
    top = [name for name in names if "/" not in name and is_table(name)]
    inner = [str((path / name).parent) for name in names if name.count("/") == 1 and name.endswith(f"/{MANIFEST}")]
    if inner and not top and CARD in names and len(inner) == sum(entry.is_dir() for entry in path.iterdir()):
        raise SagkitError(f"{path} holds datasets in its folders. Give one of {', '.join(sorted(inner)[:12])}.")
    if not top and (pairs := find_pairs(path, columns)):
        return _from_pairs(pairs, columns, path)
    tables = top if any(map(split_named, top)) else names
    layout, unread = split_files(tables, read_card(path / CARD), None, str(path))
    used = {name for files in layout.values() for name in files}
    if unread := unread or [name for name in _unread_splits(names, layout) if name not in used]:
        raise SagkitError(
            f"{path} has rows that would not be read, in {', '.join(unread[:5])}. A split's files need train, "
            f"validation or test as their name, must end in one of {', '.join(SUFFIXES)}, and must lie in one "
            "folder. Rename them, join them to a split's file, or move them away."
        )
    splits = {split: {str(path / name): path / name for name in files} for split, files in layout.items()}
    return with_record(_from_files(splits, columns, str(path)), {"name": path.resolve().name})


def _from_path(path: Path, columns: Columns) -> DatasetDict:
    if (path / MANIFEST).is_file():
        saved = open_folder(path)
        return saved if columns == Columns() else _from_memory(saved, columns)
    if (path / "dataset_dict.json").is_file() or any(path.glob("data-*.arrow")):
        return _from_memory(load_from_disk(str(path)), columns)
    if not path.is_dir():
        return with_record(_from_files({"train": {str(path): path}}, columns, str(path)), {"name": path.resolve().name})
    found = (file for depth in ("*", "*/*", "*/*/*") for file in path.glob(depth))
    names = [file.relative_to(path).as_posix() for file in found if file.is_file()]
    try:
        return _from_folder(path, names, columns)
    except SagkitError as error:
        tables = list(filter(is_table, names))
        programs = (file for file in path.rglob("*") if language_of_files([file]))
        # A repository has a few tables, such as package.json, and a dataset may have a script.
        if next(islice(programs, len(tables), None), None) is None:
            raise
        raise SagkitError(f"{path} holds source files. {extract_advice(str(path))}\nAs a dataset: {error}") from None


def _from_hub(name: str, columns: Columns) -> DatasetDict:
    match = HUB_ID.fullmatch(name)
    if match is None or format_of(Path(name)) in SUFFIXES:
        raise SagkitError(
            f"There is no file or folder {name}. Data is a path, a Hub id such as owner/name, or one of "
            f"{', '.join([*catalogue(), *DEMOS])}."
        )
    splits, manifest, commit = fetch_hub_dataset(match)
    record = parse_stamped(manifest.read_bytes(), "dataset", Path(name))["record"] if manifest else {}
    pinned = f"{name.partition('@')[0]}@{commit}"
    changes = {"name": name, "revision": commit, "first_name": record.get("first_name") or record.get("name")}
    return _read_from(
        _with_given_record(_from_files(splits, columns, name), record | changes), pinned, columns, hub=True
    )


def load_named(name: str) -> DatasetDict:
    """Load a benchmark or a Hub dataset. The name may come from a downloaded run, so it never opens a local path."""
    if name not in (*catalogue(), *DEMOS) and not HUB_ID.fullmatch(name):
        raise SagkitError(f"{name} is not a catalogue name or a Hub id.")
    return _from_hub(name, Columns()) if "/" in name else load_data(name)


def load_data(
    data: Data,
    *,
    from_folder: str | Path | None = None,
    targets: str | Path | None = None,
    source_column: str = "source",
    target_column: str = "target",
    group_column: str | None = None,
    source_template: str | None = None,
    quoting: str | None = None,
    language: str | None = None,
) -> DatasetDict:
    """Read data into sagkit's row schema.

    Args:
        data: A benchmark's name, a file, a folder, a Hub id, or a `datasets` object. One file alone is the `train`
            split. A benchmark's name wins over a folder of that name, so write `./conala` for the folder.
        from_folder: A folder that holds a benchmark's upstream files, which are then not downloaded.
        targets: The answers, if `data` holds only the sources. The two are line-aligned text files, or folders of
            programs that pair by name.
        source_column: The column that holds the model's input. Dots reach into nested objects.
        target_column: The column that holds the answer. A row that lacks it has no answer. Any name but the default
            must be a column of some split.
        group_column: The column that marks the rows of one problem, which a split keeps together.
        source_template: Builds the source from several columns, as in "{title}: {body}".
        quoting: How quote marks in a TSV file are read: "csv" or "none". By default it is detected.
        language: The answers' language, or a pair such as "java:csharp". It is recorded with the data. By default,
            a benchmark's columns may show it.

    Returns:
        A `DatasetDict` whose splits have the columns `id`, `source`, `target`, `references` and `group`, and any
        others of the input.
    """
    languages = checked_languages(language) if language else {}
    columns = Columns(
        source_column, target_column, group_column, source_template, quoting, languages.get("target_language")
    )
    loaded = _loaded(data, columns, from_folder, targets)
    recorded = record_of(loaded)["source_language"]
    if recorded in LANGUAGES and languages.get("source_language", recorded) != recorded:
        warn(f"The data records its sources as {recorded}, and --language says {languages['source_language']}.")
    return with_record(loaded, languages) if languages else loaded


def _loaded(data: Data, columns: Columns, from_folder: str | Path | None, targets: str | Path | None) -> DatasetDict:
    is_entry = isinstance(data, str) and data in catalogue()
    if from_folder is not None and not is_entry:
        raise SagkitError(f"--from goes with a catalogue name: {', '.join(catalogue())}.")
    if targets is not None:
        if from_folder is not None:
            raise SagkitError("--targets goes with your own files, and --from with a catalogue name. Leave one out.")
        return _from_two(data, targets, columns)
    if is_entry or (isinstance(data, str) and data in DEMOS):
        if columns != Columns():
            raise SagkitError(f"{data} has fixed columns. Leave out the column options.")
        folder = None if from_folder is None else Path(from_folder).expanduser()
        return load_entry(str(data), folder) if is_entry else demo_data(str(data))

    if not isinstance(data, str | Path):
        loaded = _from_memory(data, columns)
        if columns != Columns():
            loaded = _read_from(loaded, None, columns)
    elif data != "" and (path := Path(data).expanduser()).exists():
        loaded = _from_path(path, columns)
        if columns != Columns() or not (path / MANIFEST).is_file():
            loaded = _read_from(loaded, path.resolve().name, columns)
        has_databases = any(set(DATABASE_COLUMNS) & set(map(folded, rows.column_names)) for rows in loaded.values())
        if has_databases and not Path(record_of(loaded).get("database_folder", "")).is_absolute():
            loaded = with_record(loaded, {"database_folder": str((path if path.is_dir() else path.parent).resolve())})
    elif isinstance(data, Path):
        raise SagkitError(f"There is no file or folder {data}.")
    else:
        loaded = _from_hub(data, columns)
    _warn_of_shared_groups(loaded)
    return loaded


def _warn_of_shared_groups(data: DatasetDict) -> None:
    for split, other in combinations(data, 2):
        smaller, larger = sorted((data[split], data[other]), key=len)
        if shared := set(each_cell(smaller, "group")).intersection(each_cell(larger, "group")):
            warn(f"{len(shared)} group(s), such as {min(shared)!r}, are in both {split} and {other}: a leak.")
