"""`merge_data`, which joins several datasets split by split."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path

import pyarrow as pa
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.loading import Data, load_data
from sagkit.data.merged_names import reconcile_groups, with_unique_ids
from sagkit.data.merged_record import merged_record, part_summary
from sagkit.data.overlap.draft_leaks import BASIS, model_inputs, rewritten_basis
from sagkit.data.overlap.split_comparison import held_out
from sagkit.data.readers.databases import with_database
from sagkit.data.schema.columns import DATABASE_COLUMNS, folded
from sagkit.data.schema.record import Step, record_of, with_record, with_step
from sagkit.data.schema.rows import CORE_COLUMNS, SPLITS, dataset_of, rows_of, table_of, with_columns
from sagkit.data.training_rows import repeats_of_test


def _is_in_schema(split: str, rows: Dataset) -> bool:
    return split in SPLITS and set(CORE_COLUMNS) <= set(rows.column_names)


def _loaded(given: Data) -> DatasetDict:
    """An input, with each draft's basis in its row: the leak guards can no longer infer it from the input's steps."""
    if not (isinstance(given, DatasetDict) and given and all(starmap(_is_in_schema, given.items()))):
        given = load_data(given)
    record, data = record_of(given), model_inputs(given)
    for split, rows in data.items():
        if "draft" in rows.column_names:
            data[split] = with_columns(rows, {BASIS: rewritten_basis(with_columns(rows, {}, ["mask_spans"]), record)})
    return with_record(data, record)


def _with_shared_databases(parts: Sequence[DatasetDict]) -> str | None:
    """Rewrite the parts' database names as paths from one folder that holds them all, and return that folder."""
    folders = [record_of(part).get("database_folder") for part in parts]
    if len(distinct := set(filter(None, folders))) < 2:
        return next(iter(distinct), None)
    shared = os.path.commonpath(list(distinct))
    for part, folder in zip(parts, folders, strict=True):
        for split, rows in part.items():
            if folder and (names := [name for name in rows.column_names if folded(name) in DATABASE_COLUMNS]):
                paths = [with_database(row, folder).get("database") for row in rows_of(rows.select_columns(names))]
                paths = [path and str(path).removeprefix(str(Path(shared)).rstrip(os.sep) + os.sep) for path in paths]
                replaced = [name for name in names if folded(name) == "database"]
                part[split] = with_columns(rows, {"database": pa.chunked_array([paths], pa.string())}, replaced)
    return shared


def _joined_column(tables: Sequence[pa.Table], name: str) -> pa.ChunkedArray:
    """One column of all the tables, with nulls where they lack it. If no type fits, what is not text becomes JSON."""
    pieces = [pa.table({name: table[name] if name in table.column_names else pa.nulls(len(table))}) for table in tables]
    with suppress(pa.ArrowException):
        return pa.concat_tables(pieces, promote_options="permissive")[name]
    note(f"The column {name!r} has different types in the inputs, so it is kept as text, with JSON for other values.")
    values = (value for piece in pieces for value in piece[name].to_pylist())
    texts = [value if isinstance(value, str | None) else json.dumps(value, default=str) for value in values]
    return pa.chunked_array([texts], pa.string())


def _joined(parts: Sequence[DatasetDict]) -> DatasetDict:
    nothing = dataset_of(pa.table({"id": pa.array([], pa.string())}))
    tables, sizes = list[pa.Table](), {}
    for split in SPLITS:
        own = [table_of(rows) for rows in with_unique_ids([part.get(split, nothing) for part in parts], split) if rows]
        tables, sizes[split] = tables + own, sum(map(len, own))
    names = dict.fromkeys([*CORE_COLUMNS, *(name for table in tables for name in table.column_names)])
    whole, result = pa.table({name: _joined_column(tables, name) for name in names}), DatasetDict()
    for split, size in sizes.items():
        if size:
            result[split], whole = dataset_of(whole.slice(0, size)), whole.slice(size)
    return result


def _warn_of_repeats(parts: Sequence[DatasetDict], labels: Sequence[str], merged: DatasetDict) -> None:
    owners = [number for number, part in enumerate(parts) for _ in range(len(part.get("train", ())))]
    for number, part in enumerate(parts):
        others = [row for row, owner in enumerate(owners) if owner != number]
        for split in held_out(part) if others else ():
            train = merged["train"].select(others)
            if repeats := repeats_of_test(with_record(DatasetDict(train=train, test=part[split]), record_of(merged))):
                names = " and ".join(dict.fromkeys(labels[owners[others[row]]] for row in sorted(repeats)))
                warn(
                    f"Leak: {len(repeats):,} training row(s) of {names}, such as {train[min(repeats)]['id']!r}, repeat "
                    f"{split} rows of {labels[number]}. `sagkit augment --mode decontaminate` removes them."
                )


def merge_data(datasets: Sequence[Data], *, language: str | None = None, separate_groups: bool = False) -> DatasetDict:
    """Join several datasets into one, split by split and in the order given.

    Args:
        datasets: Two or more datasets, each from `load_data` or anything that it reads.
        language: The answers' language, or a pair such as "java:csharp", for the inputs that record none. Languages
            that conflict are an error.
        separate_groups: Whether groups of one name in different inputs are different problems.

    Returns:
        A dataset with the columns of all the inputs. An id that an earlier input has gets its own input's number in
        front, as in `2:train-0`. The record keeps each input's terms and steps, under the step `merge`.
    """
    if not isinstance(datasets, Sequence) or isinstance(datasets, str) or len(datasets) < 2:
        raise SagkitError("Give two or more datasets to merge. To save one, use `sagkit data get`.")
    parts = list(map(_loaded, datasets))
    records = list(map(record_of, parts))
    summaries = [part_summary(part, number) for number, part in enumerate(parts, start=1)]
    labels = [
        str(given) if isinstance(given, str | Path) else summary["name"]
        for given, summary in zip(datasets, summaries, strict=True)
    ]
    record = merged_record(records, summaries, labels, language)
    if folder := _with_shared_databases(parts):
        record["database_folder"] = folder
    reconcile_groups(parts, labels, separate_groups)
    if not (joined := _joined(parts)):
        raise SagkitError("The datasets have no rows to merge.")
    merged = with_record(joined, record)
    _warn_of_repeats(parts, labels, merged)
    settings = {"parts": summaries} | ({"separate_groups": True} if separate_groups else {})
    return with_step(model_inputs(merged), merged, Step(name="merge", settings=settings, dropped={}))
