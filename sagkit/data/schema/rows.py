"""The row schema, and the checks that turn a user's records into it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict
from uuid import uuid4

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, DatasetInfo

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.shapes import plain_rows
from sagkit.data.schema.text import check_storable, checked_text, label_of, source_key

SPLITS = ("train", "validation", "test")
CORE_COLUMNS = ("id", "source", "target", "references", "group")
REVIEW_COLUMNS = ("draft_tokens", "draft_labels", "mask_spans", "masked_draft")
DRAFT_COLUMNS = ("draft", "draft_origin", "draft_cut", *REVIEW_COLUMNS)
TYPES = {
    "id": pa.string(),
    "source": pa.string(),
    "target": pa.string(),
    "references": pa.list_(pa.string()),
    "group": pa.string(),
    "draft": pa.string(),
    "draft_origin": pa.string(),
    "draft_cut": pa.bool_(),
    "draft_tokens": pa.list_(pa.string()),
    "draft_labels": pa.list_(pa.int8()),
    "mask_spans": pa.list_(pa.list_(pa.int32())),
    "masked_draft": pa.string(),
}


class Row(TypedDict, total=False):
    """One row of a dataset, as in `docs/data.md`. A loaded row has the first five columns, and may have others."""

    id: str
    source: str
    target: str
    references: list[str]
    group: str
    draft: str | None
    draft_origin: str | None
    draft_cut: bool | None
    draft_tokens: list[str]
    draft_labels: list[int]
    mask_spans: list[tuple[int, int]]
    masked_draft: str
    # Tests are as the user wrote them: a list, or its JSON text. They are checked when they are run.
    tests: Any
    public_tests: Any
    tolerance: float | str | None
    several_answers: bool | None
    entry_point: str
    code_prefix: str
    code_suffix: str
    task_id: str
    database: str


def rows_of(rows: Dataset) -> list[Row]:
    listed: list[Row] = table_of(rows).to_pylist()
    return listed


def table_of(rows: Dataset) -> pa.Table:
    """The rows as Arrow, with any selection or shuffle applied."""
    return rows.with_format("arrow")[:].replace_schema_metadata(None)


def dataset_of(table: pa.Table, description: str = "") -> Dataset:
    # Without a fingerprint, `datasets` hashes the whole table. Data in memory has no cache for one to name.
    return Dataset(table, info=DatasetInfo(description=description), fingerprint=uuid4().hex)


def column(rows: Dataset, name: str) -> list[Any]:
    values: list[Any] = rows.select_columns(name).with_format("arrow")[:][name].to_pylist()
    return values


def quantiles(lengths: Sequence[int]) -> dict[str, int]:
    values = np.quantile(lengths, [0, 0.5, 0.95, 1], method="inverted_cdf").tolist()
    return dict(zip(("min", "median", "p95", "max"), values, strict=True))


def has_answers(rows: Dataset) -> bool:
    return any(target.strip() for target in column(rows, "target"))


def continues_source(rows: Dataset) -> bool:
    """Whether each answer is run after its source, as HumanEval's are."""
    return "code_prefix" in rows.column_names and column(rows, "code_prefix") == column(rows, "source")


def with_columns(rows: Dataset, columns: Mapping[str, Sequence[Any]], drop: Iterable[str] = ()) -> Dataset:
    """A copy of `rows` with these schema columns set, and those in `drop` gone."""
    gone = {*columns, *drop}
    table = table_of(rows).select([name for name in rows.column_names if name not in gone])
    for name, values in columns.items():
        table = table.append_column(
            name, values if isinstance(values, pa.ChunkedArray) else pa.array(values, TYPES[name])
        )
    return dataset_of(table, rows.info.description)


def with_drafts(rows: Dataset, drafts: Sequence[str], origin: str) -> Dataset:
    """A copy of `rows` with new drafts, and without the labels and masks of the old ones."""
    return with_columns(
        rows, {"draft": drafts, "draft_origin": [origin] * len(rows)}, drop=("draft_cut", *REVIEW_COLUMNS)
    )


def fingerprint(data: DatasetDict) -> str:
    """A hash of everything in `data` that training reads."""
    digest = hashlib.sha256()
    for split in sorted(data):
        for name in CORE_COLUMNS:
            digest.update(json.dumps([split, column(data[split], name)]).encode())
    return digest.hexdigest()


def _references(value: Any, target: str | None, place: str) -> list[str]:
    if isinstance(value, str) and value:
        value = [None] if (listed := listed_cell(value)) is None else listed
    if value and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise SagkitError(f'{place}: references must be a list of texts, such as ["a = 1", "a=1"].')
    references = [checked_text(item, "a reference", place) for item in value or []]
    return references if target is None or target in references else [target, *references]


def _check_masks(row: Mapping[str, Any], place: str) -> None:
    """A file may bring the columns that `review` adds, but only in their own types."""
    for name in ("draft_tokens", "draft_labels", "mask_spans"):
        if not isinstance(row.get(name), list | None):
            raise SagkitError(f"{place}: {name} must be a list. Remove the column; --mode review makes it again.")
    spans = row.get("mask_spans") or []
    edges = [edge for span in spans if isinstance(span, list) and len(span) == 2 for edge in span if type(edge) is int]
    bounded = [0, *edges, len(row.get("draft", ""))]
    if len(edges) != 2 * len(spans) or bounded != sorted(bounded):
        raise SagkitError(f"{place}: mask_spans must be [start, end] pairs inside the draft, in order.")


def checked_rows(records: Sequence[RawRow], columns: Columns, where: str) -> list[dict[str, Any]]:
    """The records under sagkit's column names, with their texts checked."""
    present = dict.fromkeys(key for record in records for key in record.values)
    check_storable(list(present), "a column name", where)
    renaming = columns.renaming(present, where)
    rows = []
    for place, values in records:
        row = {renaming[key]: value for key, value in values.items()}
        for ours, theirs in columns.required.items():
            if ours != "group":
                checked_text(row.get(ours), repr(theirs), place)
        for name, value in row.items():
            if name not in ("source", "target"):
                check_storable(value, repr(name), place)
        rows.append(row)
    return rows


def _array(values: list[Any], name: str, where: str) -> pa.Array:
    try:
        array = pa.array(values, TYPES.get(name))
        # Parquet cannot store a struct that has no fields.
        if "struct<>" not in str(array.type):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        if name in TYPES:
            raise SagkitError(f"{where}: the column {name!r} is not of type {TYPES[name]}. Rename it.") from None
    note(f"{where}: the column {name!r} has no single type, so it is kept as JSON text.")
    return pa.array([json.dumps(value, default=str) for value in values])


def _with_targets(records: Sequence[RawRow], target: str) -> Sequence[RawRow]:
    """Where there are only `references`, the first is the target."""
    if any(folded(name) == target for name in records[0].values) or "references" not in records[0].values:
        return records
    firsts = (next(iter(_references(row.get("references"), None, place)), None) for place, row in records)
    return [RawRow(place, {**row, target: first}) for (place, row), first in zip(records, firsts, strict=True)]


def _split_rows(
    records: Sequence[RawRow], columns: Columns, split: str, where: str, may_lack_answers: bool
) -> list[dict[str, Any]]:
    target = folded(columns.target or "")
    answers = (value for row in records for name, value in row.values.items() if folded(name) in (target, "references"))
    if is_unlabelled := split == "test" and may_lack_answers and not any(answers):
        records = [
            RawRow(at, {k: v for k, v in row.items() if folded(k) != target} | {target: ""}) for at, row in records
        ]
    rows = checked_rows(_with_targets(records, target), columns, where)
    has_draft = any("draft" in row for row in rows)
    places: dict[str, str] = {}
    for index, (row, (place, _)) in enumerate(zip(rows, records, strict=True)):
        row["id"] = label_of(row.get("id")) or f"{split}-{index}"
        if row["id"] in places:
            raise SagkitError(
                f"{place} repeats the id {row['id']!r} of {places[row['id']]}. Make the ids unique, or "
                "rename the column; if it marks rows of one problem, name it with --group-column."
            )
        places[row["id"]] = place
        row["group"] = label_of(row.get("group"))
        if not row["group"]:
            row["group"] = f"{split}-{hashlib.sha256(source_key(row['source']).encode()).hexdigest()[:12]}"
        row["references"] = _references(row.get("references"), row["target"], place)
        if has_draft:
            row["draft"] = "" if row.get("draft") is None else checked_text(row["draft"], "'draft'", place)
        _check_masks(row, place)
    blank = [row for row in rows if not (row["source"].strip() and (row["target"].strip() or is_unlabelled))]
    if blank:
        warn(f"{len(blank)} row(s) with a blank source or target are kept; the first is {places[blank[0]['id']]}.")
    return rows


def build_data(splits: Mapping[str, Sequence[RawRow]], columns: Columns, where: str) -> DatasetDict:
    """Checked rows in the schema. All splits get the same columns and types, as `datasets` needs."""
    splits, columns = plain_rows(splits, columns, where)
    present = [split for split in SPLITS if splits.get(split)]
    if not present:
        raise SagkitError(f"{where} is empty: it has no rows.")
    rows: list[dict[str, Any]] = []
    bounds = {}
    for split in present:
        bounds[split] = (len(rows), len(splits[split]))
        place = where if len(present) == 1 else f"{where} ({split})"
        rows += _split_rows(splits[split], columns, split, place, may_lack_answers=len(present) > 1)
    names = dict.fromkeys([*CORE_COLUMNS, *(name for row in rows for name in row)])
    table = pa.table({name: _array([row.get(name) for row in rows], name, where) for name in names})
    return DatasetDict({split: dataset_of(table.slice(*bounds[split])) for split in present})
