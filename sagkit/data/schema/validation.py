"""Validation of raw rows, which turns what a reader found into a `DatasetDict` in the row schema."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.schema.answers import column_advice
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.raw_rows import RawRows
from sagkit.data.schema.record import with_record
from sagkit.data.schema.row_formats import plain_rows
from sagkit.data.schema.rows import SPLITS, Row, dataset_of
from sagkit.data.schema.stored_columns import is_null, restore_columns
from sagkit.data.schema.text import check_storable, checked_text, label_of, source_key
from sagkit.data.schema.typed_columns import typed_tables


def _references(value: Any, place: str) -> list[str]:
    """The references in a cell, without blank ones."""
    if isinstance(value, str) and value:
        value = [None] if (listed := listed_cell(value)) is None else listed
    if is_null(value):
        return []
    if value and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise SagkitError(f'{place}: references must be a list of texts, such as ["a = 1", "a=1"].')
    return [checked_text(item, "a reference", place) for item in value or [] if item.strip()]


def _renaming(columns: Columns, names: Sequence[str], where: str) -> dict[str, str]:
    check_storable(list(names), "a column name", where)
    return columns.renaming(names, where)


def _checked_row(record: RawRow, renaming: Mapping[str, str], columns: Columns) -> Row:
    place, row = record.place, {renaming[key]: value for key, value in record.values.items()}
    if columns.target and (is_null(row.get("target")) or row["target"] == []):
        row["target"] = ""
    for ours, theirs in columns.required.items():
        if ours != "group":
            checked_text(row.get(ours), repr(theirs), place)
    for name, value in row.items():
        if name not in ("source", "target"):
            check_storable(value, repr(name), place)
    return cast(Row, row)


def checked_rows(records: Collection[RawRow] | RawRows, columns: Columns, where: str) -> list[Row]:
    """Rename the records' columns to sagkit's names, and check that their texts can be stored."""
    renaming = _renaming(columns, list(dict.fromkeys(key for record in records for key in record.values)), where)
    return [_checked_row(record, renaming, columns) for record in records]


def default_group(split: str, source: str) -> str:
    return f"{split}-{hashlib.sha256(source_key(source).encode()).hexdigest()[:12]}"


class _Ids:
    """Gives rows their ids, and refuses a repeat. It remembers only the rows whose ids could clash."""

    def __init__(self, records: RawRows, renaming: Mapping[str, str], split: str) -> None:
        self._split, self._has_draft = split, "draft" in renaming.values()
        self._seen, self._drafts, self._shared = dict[str, tuple[str, int]](), Counter[str](), set[int]()
        if name := next((theirs for theirs, ours in renaming.items() if ours == "id"), None):
            ids = (self._given(record.values.get(name), index) for index, record in enumerate(records))
            (stems := np.fromiter(map(self._stem, ids), np.int64, len(records))).sort()
            self._shared = set(stems[1:][stems[1:] == stems[:-1]].tolist())

    def _given(self, cell: object, index: int) -> str:
        return label_of(cell) or f"{self._split}-{index}"

    def _stem(self, row_id: str) -> int:
        return hash(row_id.partition("#")[0] if self._has_draft else row_id)

    def of(self, row: Row, index: int, place: str) -> str:
        if self._stem(row_id := self._given(row.get("id"), index)) not in self._shared:
            return row_id
        if self._has_draft and row_id in self._seen and self._seen[row_id][1] == hash(row["source"]):
            self._drafts[row_id] += 1
            row_id += f"#{self._drafts[row_id] + 1}"
        if row_id in self._seen:
            raise SagkitError(
                f"{place} repeats the id {row_id!r} of {self._seen[row_id][0]}. Make the ids unique, or "
                "rename the column; if it marks rows of one problem, name it with --group-column."
            )
        self._seen[row_id] = place, hash(row["source"])
        return row_id


class _Blanks:
    """Counts the rows that have a blank cell, and keeps the first one's place and the columns of all."""

    def __init__(self) -> None:
        self.count, self.first, self.names = 0, "", dict[str, None]()

    def check(self, cell: str, record: RawRow) -> None:
        if not cell.strip():
            self.count, self.first = self.count + 1, self.first or record.place
            self.names |= dict.fromkeys(record.values)


def _report_unanswered(records: RawRows, blank: _Blanks, columns: Columns, where: str) -> None:
    """Count the rows with no answer. If they have columns that rows with a target lack, those may be the answers."""
    target = columns.target or "target"
    usual = {name for shape in records.shapes if folded(target) in map(folded, shape) for name in shape}
    named = {folded(name) for name in columns.required.values()}
    advice = column_advice(name for name in blank.names if name not in usual and folded(name) not in named)
    if not usual:
        counted = f"{where} has no column {target!r}, so {blank.count:,} row(s) have no answer."
    else:
        counted = f"{blank.count:,} of {len(records):,} row(s) have no answer. The first is {blank.first}."
    (warn if advice else note)(f"{counted} {advice}".rstrip())


def _split_rows(records: RawRows, columns: Columns, split: str, where: str) -> Iterator[RawRow]:
    target, names = columns.target or "target", records.names
    if folded(target) not in records.folded_names:
        _renaming(replace(columns, target=None), names, where)  # An error names only its own columns.
        names.append(target)
    renaming = _renaming(columns, names, where)
    has_draft, ids = "draft" in renaming.values(), _Ids(records, renaming, split)
    sources, targets = _Blanks(), _Blanks()
    for index, record in enumerate(records):
        row, place = _checked_row(record, renaming, columns), record.place
        row.setdefault("target", "")
        row["id"] = ids.of(row, index, place)
        row["group"] = label_of(row.get("group")) or default_group(split, row["source"])
        references = _references(row.get("references"), place)
        if references and not row["target"].strip():
            row["target"] = references[0]
        row["references"] = references if row["target"] in references else [row["target"], *references]
        if has_draft:
            row["draft"] = "" if is_null(row.get("draft")) else checked_text(row["draft"], "'draft'", place)
        restore_columns(row, place)
        sources.check(row["source"], record)
        targets.check(row["target"], record)
        yield RawRow("", row)
    if sources.count:
        warn(f"{sources.count:,} row(s) have a blank source. The first is {sources.first}.")
    if targets.count:
        _report_unanswered(records, targets, columns, where)


def build_data(given: Mapping[str, Iterable[RawRow]], columns: Columns, where: str) -> DatasetDict:
    """Validate each split's rows and build the dataset. All splits get the same columns, as `datasets` requires."""
    splits, columns, language = plain_rows(given, columns, where)
    if not (present := [split for split in SPLITS if split in splits]):
        raise SagkitError(f"{where} is empty: it has no rows.")
    names = list(dict.fromkeys(name for split in present for name in splits[split].names))
    if columns.target not in ("target", None) and folded(str(columns.target)) not in map(folded, names):
        columns.renaming(names, where)  # This raises, since a column that was named must be in some split.
    places = {split: where if len(present) == 1 else f"{where} ({split})" for split in present}
    checked = {split: RawRows(_split_rows(splits.pop(split), columns, split, places[split])) for split in present}
    data = DatasetDict({split: dataset_of(table) for split, table in typed_tables(checked, where).items()})
    return with_record(data, {"target_language": language}) if language else data
