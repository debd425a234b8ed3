"""Giving each column of validated rows one Arrow type, in all splits."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from types import NoneType
from typing import Any

import pyarrow as pa

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.schema.raw_rows import RawRows
from sagkit.data.schema.rows import CORE_COLUMNS, TYPES
from sagkit.data.schema.tables import ROWS_PER_READ, in_chunks, spilled

_UNTYPABLE = (pa.ArrowException, OverflowError, TypeError)


def _chunks(rows: RawRows, names: Sequence[str]) -> Iterator[dict[str, list[Any]]]:
    waiting = iter(rows)
    while names and (some := list(islice(waiting, ROWS_PER_READ))):
        yield {name: [row.values.get(name) for row in some] for name in names}


def _widened(kind: pa.DataType | None, values: list[Any]) -> pa.DataType | None:
    """The type that holds both `kind` and these values, or None if there is none."""
    # Arrow would take a text among lists for a list.
    if kind is None or {str, list} <= set(map(type, values)):
        return None
    try:
        schemas = [pa.schema([("", own)]) for own in (kind, pa.array(values).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except _UNTYPABLE:
        return None


def _array(values: list[Any], name: str, kind: pa.DataType | None, where: str) -> pa.Array:
    if kind is None:
        # A text among tests is already code or JSON, and in quotes it would be a test that every program passes.
        kept = str | None if name in ("tests", "public_tests") else NoneType
        values = [value if isinstance(value, kept) else json.dumps(value, default=str) for value in values]
    try:
        return pa.array(values, pa.string() if kind is None else kind)
    except _UNTYPABLE:
        raise SagkitError(f"{where}: the column {name!r} is not of type {kind}. Rename it.") from None


def typed_tables(splits: Mapping[str, RawRows], where: str) -> dict[str, pa.Table]:
    """Each split as a table. A column of the user's whose cells have no single type becomes JSON text."""
    names = list(dict.fromkeys([*CORE_COLUMNS, *(name for rows in splits.values() for name in rows.names)]))
    kinds, others = {name: TYPES.get(name, pa.null()) for name in names}, [name for name in names if name not in TYPES]
    for chunk in (chunk for rows in splits.values() for chunk in _chunks(rows, others)):
        kinds |= {name: _widened(kinds[name], values) for name, values in chunk.items()}
    for name in others:
        # Parquet cannot store a struct that has no fields.
        if kinds[name] is None or "struct<>" in str(kinds[name]):
            kinds[name] = None
            note(f"{where}: the column {name!r} has no single type, so it is kept as JSON text.")

    def table(chunk: dict[str, list[Any]]) -> pa.Table:
        return pa.table({name: _array(values, name, kinds[name], where) for name, values in chunk.items()})

    return {split: spilled(in_chunks(map(table, _chunks(rows, names)))) for split, rows in splits.items()}
