"""Validation of raw rows, which turns what a reader found into a `DatasetDict` in the row schema."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any, cast

import pyarrow as pa
from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.schema.answers import column_advice
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.record import with_record
from sagkit.data.schema.row_formats import plain_rows
from sagkit.data.schema.rows import CORE_COLUMNS, SPLITS, TYPES, Row, dataset_of
from sagkit.data.schema.stored_columns import is_null, restore_columns
from sagkit.data.schema.text import check_storable, checked_text, label_of, source_key


def _references(value: Any, place: str) -> list[str]:
    """The references in a cell, without blank ones."""
    if isinstance(value, str) and value:
        value = [None] if (listed := listed_cell(value)) is None else listed
    if is_null(value):
        return []
    if value and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise SagkitError(f'{place}: references must be a list of texts, such as ["a = 1", "a=1"].')
    return [checked_text(item, "a reference", place) for item in value or [] if item.strip()]


def _names(records: Sequence[RawRow], where: str) -> list[str]:
    names = list(dict.fromkeys(key for record in records for key in record.values))
    check_storable(names, "a column name", where)
    return names


def checked_rows(records: Sequence[RawRow], columns: Columns, where: str) -> list[Row]:
    """Rename the records' columns to sagkit's names, and check that their texts can be stored."""
    renaming = columns.renaming(_names(records, where), where)
    rows = []
    for place, values in records:
        row = {renaming[key]: value for key, value in values.items()}
        if columns.target and (is_null(row.get("target")) or row["target"] == []):
            row["target"] = ""
        for ours, theirs in columns.required.items():
            if ours != "group":
                checked_text(row.get(ours), repr(theirs), place)
        for name, value in row.items():
            if name not in ("source", "target"):
                check_storable(value, repr(name), place)
        rows.append(cast(Row, row))
    return rows


def _array(values: list[Any], name: str, where: str) -> pa.Array:
    try:
        array = pa.array(values, TYPES.get(name))
        # Parquet cannot store a struct that has no fields, and Arrow would take a text among lists for a list.
        if "struct<>" not in str(array.type) and not {str, list} <= set(map(type, values)):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        if name in TYPES:
            raise SagkitError(f"{where}: the column {name!r} is not of type {TYPES[name]}. Rename it.") from None
    note(f"{where}: the column {name!r} has no single type, so it is kept as JSON text.")
    # A text among tests is already code or JSON, and in quotes it would be a test that every program passes.
    kept = str | None if name in ("tests", "public_tests") else NoneType
    return pa.array([value if isinstance(value, kept) else json.dumps(value, default=str) for value in values])


def default_group(split: str, source: str) -> str:
    return f"{split}-{hashlib.sha256(source_key(source).encode()).hexdigest()[:12]}"


def _has_cell(record: RawRow, name: str) -> bool:
    return name in record.values or folded(name) in map(folded, record.values)


def _report_unanswered(records: Sequence[RawRow], rows: Sequence[Row], columns: Columns, where: str) -> None:
    """Count the rows with no answer. If they have columns that rows with a target lack, those may be the answers."""
    blank = [record for record, row in zip(records, rows, strict=True) if not row["target"].strip()]
    if not blank:
        return
    target = columns.target or "target"
    usual = {name for record in records if _has_cell(record, target) for name in record.values}
    named = {folded(name) for name in columns.required.values()}
    others = dict.fromkeys(name for record in blank for name in record.values if name not in usual)
    advice = column_advice(name for name in others if folded(name) not in named)
    if not usual:
        counted = f"{where} has no column {target!r}, so {len(blank):,} row(s) have no answer."
    else:
        counted = f"{len(blank):,} of {len(rows):,} row(s) have no answer. The first is {blank[0].place}."
    (warn if advice else note)(f"{counted} {advice}".rstrip())


def _split_rows(records: Sequence[RawRow], columns: Columns, split: str, where: str) -> list[Row]:
    target = columns.target or "target"
    if any(_has_cell(record, target) for record in records):
        rows = checked_rows(records, columns, where)
    else:
        replace(columns, target=None).renaming(_names(records, where), where)  # An error names only its own columns.
        rows = checked_rows([RawRow(place, {**values, target: ""}) for place, values in records], columns, where)
    has_draft = any("draft" in row for row in rows)
    places, sources, drafts = dict[str, str](), dict[str, str](), Counter[str]()
    for index, (row, (place, _)) in enumerate(zip(rows, records, strict=True)):
        row["id"] = label_of(row.get("id")) or f"{split}-{index}"
        if has_draft and row["id"] in places and row["source"] == sources[row["id"]]:
            drafts[row["id"]] += 1
            row["id"] += f"#{drafts[row['id']] + 1}"
        if row["id"] in places:
            raise SagkitError(
                f"{place} repeats the id {row['id']!r} of {places[row['id']]}. Make the ids unique, or "
                "rename the column; if it marks rows of one problem, name it with --group-column."
            )
        places[row["id"]], sources[row["id"]] = place, row["source"]
        row["group"] = label_of(row.get("group")) or default_group(split, row["source"])
        references = _references(row.get("references"), place)
        if references and not row["target"].strip():
            row["target"] = references[0]
        row["references"] = references if row["target"] in references else [row["target"], *references]
        if has_draft:
            row["draft"] = "" if is_null(row.get("draft")) else checked_text(row["draft"], "'draft'", place)
        restore_columns(row, place)
    if blank := [places[row["id"]] for row in rows if not row["source"].strip()]:
        warn(f"{len(blank):,} row(s) have a blank source. The first is {blank[0]}.")
    _report_unanswered(records, rows, columns, where)
    return rows


def build_data(splits: Mapping[str, Sequence[RawRow]], columns: Columns, where: str) -> DatasetDict:
    """Validate each split's rows and build the dataset. All splits get the same columns, as `datasets` requires."""
    splits, columns, language = plain_rows(splits, columns, where)
    present = [split for split in SPLITS if splits.get(split)]
    if not present:
        raise SagkitError(f"{where} is empty: it has no rows.")
    records = [record for split in present for record in splits[split]]
    if columns.target not in ("target", None) and not any(_has_cell(row, str(columns.target)) for row in records):
        # This raises, since a column that was named must be in some split.
        columns.renaming(dict.fromkeys(name for record in records for name in record.values), where)
    rows: list[Row] = []
    bounds = {}
    for split in present:
        bounds[split] = (len(rows), len(splits[split]))
        place = where if len(present) == 1 else f"{where} ({split})"
        rows += _split_rows(splits[split], columns, split, place)
    names = dict.fromkeys([*CORE_COLUMNS, *(name for row in rows for name in row)])
    table = pa.table({name: _array([row.get(name) for row in rows], name, where) for name in names})
    data = DatasetDict({split: dataset_of(table.slice(*bounds[split])) for split in present})
    return with_record(data, {"target_language": language}) if language else data
