"""The row schema: sagkit's columns and their Arrow types, with helpers to read and replace the columns of a split."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict
from uuid import uuid4

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset, DatasetDict, DatasetInfo
from numpy.typing import NDArray

from sagkit.data.schema.tables import RowNumbers, release_pages, row_bytes, spilled, take_rows

BATCH_ROWS, BATCH_BYTES = 10_000, 32 * 2**20
SPLITS = ("train", "validation", "test")
CORE_COLUMNS = ("id", "source", "target", "references", "group")
REVIEW_COLUMNS = ("draft_tokens", "draft_labels", "mask_spans", "masked_draft")
# A `Judgement`'s fields, as `verify` stores them for a row's draft and for its target.
JUDGED = ("verdict", "check", "failure", "reason", "counterexample")
DRAFT_VERDICT_COLUMNS = tuple(f"draft_{name}" for name in JUDGED)
TARGET_VERDICT_COLUMNS = tuple(f"target_{name}" for name in JUDGED)
DRAFT_COLUMNS = (
    *("draft", "draft_origin", "draft_model", "draft_cut", "draft_basis"),
    *REVIEW_COLUMNS,
    *DRAFT_VERDICT_COLUMNS,
)
TYPES = {
    "id": pa.string(),
    "source": pa.string(),
    "target": pa.string(),
    "references": pa.list_(pa.string()),
    "group": pa.string(),
    "draft": pa.string(),
    "draft_origin": pa.string(),
    "draft_cut": pa.bool_(),
    "draft_basis": pa.list_(pa.string()),
    "draft_tokens": pa.list_(pa.string()),
    "draft_labels": pa.list_(pa.int8()),
    "mask_spans": pa.list_(pa.list_(pa.int32())),
    "masked_draft": pa.string(),
    **dict.fromkeys(("draft_model", "target_model", *DRAFT_VERDICT_COLUMNS, *TARGET_VERDICT_COLUMNS), pa.string()),
    "reference_verdicts": pa.list_(pa.string()),
    "judged_drafts": pa.list_(pa.struct([(name, pa.string()) for name in ("code", "model", *JUDGED)])),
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
    draft_model: str | None
    draft_cut: bool | None
    draft_basis: list[str] | None
    draft_tokens: list[str]
    draft_labels: list[int]
    mask_spans: list[tuple[int, int]]
    masked_draft: str
    draft_verdict: str | None
    target_model: str | None
    target_verdict: str | None
    reference_verdicts: list[str | None] | None
    # Each is a `JudgedDraft`'s fields.
    judged_drafts: list[dict[str, Any]] | None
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
    # Why a catalogue row's tests were removed, and a mined row's probability of being right.
    untestable: str | None
    prob: float | None


def rows_of(rows: Dataset) -> list[Row]:
    """The rows of a split, as dicts."""
    listed: list[Row] = table_of(rows).to_pylist()
    return listed


def table_of(rows: Dataset) -> pa.Table:
    """The rows as Arrow, with any selection or shuffle applied."""
    return rows.with_format("arrow")[:].replace_schema_metadata(None)


def dataset_of(table: pa.Table, description: str = "") -> Dataset:
    """A `Dataset` over an Arrow table, which is not copied."""
    # Without a fingerprint, `datasets` hashes the whole table. Data in memory has no cache for one to name.
    return Dataset(table, info=DatasetInfo(description=description), fingerprint=uuid4().hex)


def batch_spans(sizes: NDArray[np.floating], most: int | None = None) -> Iterator[slice]:
    """Cut items of these `sizes` into one or more batches, of `BATCH_BYTES` and of `most` items, or `BATCH_ROWS`."""
    start = 0
    while start < max(len(sizes), 1):
        totals = sizes[start : start + (most or BATCH_ROWS)].cumsum(dtype=np.float64)
        yield slice(start, start := start + max(int(totals.searchsorted(BATCH_BYTES, "right")), 1))


def batches_of(rows: Dataset, columns: Iterable[str] | None = None) -> Iterator[Dataset]:
    """A split in consecutive parts that fit in memory, with those of the `columns` that it has. There is always one."""
    if columns is not None:
        rows = rows.select_columns([name for name in columns if name in rows.column_names] or rows.column_names[:1])
    tables = rows.with_format("arrow")
    for start in range(0, max(len(rows), 1), BATCH_ROWS):
        table = tables[start : start + BATCH_ROWS].replace_schema_metadata(None)
        for span in batch_spans(row_bytes(table)) if table.nbytes > BATCH_BYTES else [slice(None)]:
            yield dataset_of(table[span], rows.info.description)
            release_pages()


def each_cell(rows: Dataset, name: str) -> Iterator[Any]:
    """`cells`, a batch at a time."""
    return (cell for batch in batches_of(rows, [name]) for cell in cells(batch, name))


def each_row(rows: Dataset, columns: Iterable[str] | None = None) -> Iterator[Row]:
    """`rows_of`, a batch at a time."""
    return (row for batch in batches_of(rows, columns) for row in rows_of(batch))


def mapped(rows: Dataset, change: Callable[[Dataset], Dataset]) -> Dataset:
    """A split with `change` applied to each batch in turn."""
    return dataset_of(spilled(table_of(change(batch)) for batch in batches_of(rows)), rows.info.description)


def selected(rows: Dataset, numbers: RowNumbers) -> Dataset:
    """A copy of the rows with these numbers, made a batch at a time."""
    table, wanted = table_of(rows), np.asarray(numbers, np.int64)

    def parts() -> Iterator[pa.Table]:
        for span in batch_spans(row_bytes(table)[wanted]):
            yield take_rows(table, wanted[span])
            release_pages()

    return dataset_of(spilled(parts()), rows.info.description)


def column(rows: Dataset, name: str) -> list[Any]:
    """One column as a list. It goes through Arrow, which is faster than indexing the `Dataset`."""
    values: list[Any] = rows.select_columns(name).with_format("arrow")[:][name].to_pylist()
    return values


def cells(rows: Dataset, name: str) -> list[Any]:
    """A column that the rows may lack."""
    return column(rows, name) if name in rows.column_names else [None] * len(rows)


def quantiles(lengths: Sequence[int]) -> dict[str, int]:
    values = np.quantile(lengths, [0, 0.5, 0.95, 1], method="inverted_cdf").tolist()
    return dict(zip(("min", "median", "p95", "max"), values, strict=True))


def has_answers(rows: Dataset) -> bool:
    return any(target.strip() for target in each_cell(rows, "target"))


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
    return with_columns(rows, {"draft": drafts, "draft_origin": [origin] * len(rows)}, drop=DRAFT_COLUMNS)


def digest_of(rows: Dataset) -> str:
    """A hash of every cell of a split."""
    digest = xxhash.xxh3_128()
    for row in each_row(rows):
        digest.update(repr(row).encode())
    return digest.hexdigest()


def fingerprint(data: DatasetDict) -> str:
    """A hash of everything in `data` that training reads."""
    digest = hashlib.sha256()
    for split in sorted(data):
        for name in CORE_COLUMNS:
            # These are the pieces of `json.dumps([split, cells])`.
            digest.update(f"[{json.dumps(split)}, [".encode())
            for number, batch in enumerate(batches_of(data[split], [name])):
                digest.update((", " * bool(number) + json.dumps(column(batch, name))[1:-1]).encode())
            digest.update(b"]]")
    return digest.hexdigest()
