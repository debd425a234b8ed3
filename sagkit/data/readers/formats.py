"""Reading one file's records: JSON Lines, JSON, CSV or Parquet."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq

from sagkit.core.errors import SagkitError, reason
from sagkit.data.readers.databases import with_database, with_schemas
from sagkit.data.readers.delimited import read_delimited
from sagkit.data.readers.json_text import json_values
from sagkit.data.schema.cells import rows_of_columns
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.layouts import layout_of
from sagkit.data.schema.row_formats import plain_rows
from sagkit.data.schema.rows import Row
from sagkit.data.schema.tables import ROWS_PER_READ, in_chunks, spilled
from sagkit.data.schema.text import SUFFIXES, format_of, is_long_json_lines, read_text, split_lines, text_blocks
from sagkit.data.schema.validation import checked_rows
from sagkit.languages.table import language_of_files

# Lists of objects that are part of one row.
_ROW_LISTS = ("messages", "conversations", "conversation", "prompt", "completion", "history", "tools", "functions")


def extract_advice(path: str) -> str:
    return f"To make a row of each function in it, run `sagkit data extract {shlex.quote(path)} -o DIR`."


def parquet_chunks(path: Path, name: str) -> Iterator[pa.Table]:
    """A Parquet file's rows, in one or more tables."""
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            if not file.metadata.num_rows:
                yield file.schema_arrow.empty_table()
            batches = file.iter_batches(ROWS_PER_READ, use_threads=False)
            yield from in_chunks(pa.Table.from_batches([batch]) for batch in batches)
    except FileNotFoundError:
        raise SagkitError(f"{name} is missing.") from None
    except (pa.ArrowException, OSError) as error:
        raise SagkitError(f"{name} is not a whole Parquet file: {reason(error)}.") from None


def read_parquet(path: Path, name: str) -> pa.Table:
    return spilled(parquet_chunks(path, name))


def _is_benchmark_row(values: dict[str, object]) -> bool:
    return layout_of(values) is not None and not all(isinstance(cell, list | dict) for cell in values.values())


def _read_json(text: str, name: str, columns: Columns, is_one_value: bool) -> Iterator[RawRow]:
    values = json_values(text, name)
    records = [RawRow(f"{name}, line {line}", value) for line, value in values]
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and not isinstance(whole.get(columns.source), str) and not _is_benchmark_row(whole):
        tables = [key for key, rows in whole.items() if isinstance(rows, list) and dict in map(type, rows)]
        if len(set(tables) - set(_ROW_LISTS)) > 1:
            raise SagkitError(f"{name} holds several lists of rows: {tables}. Save one file for each split.")
        by_column = rows_of_columns(whole) if len(whole) > 1 and is_one_value else None
        whole = by_column or (whole[tables[0]] if tables and tables[0] not in _ROW_LISTS else None)
    if isinstance(whole, list):
        records = [RawRow(f"{name}, row {number}", row) for number, row in enumerate(whole, start=1)]
    return _objects(records)


def _objects(records: Iterable[RawRow]) -> Iterator[RawRow]:
    for record in records:
        if not isinstance(record.values, dict):
            raise SagkitError(f'{record.place} is not an object such as {{"source": "...", "target": "..."}}.')
        if record.values:
            yield record


def _records(path: Path, columns: Columns, name: str) -> Iterable[RawRow]:
    suffix = format_of(path)
    if suffix == ".parquet":
        rows = (row for chunk in parquet_chunks(path, name) for row in chunk.to_pylist())
        return (RawRow(f"{name}, row {number}", row) for number, row in enumerate(rows, start=1))
    if suffix in (".csv", ".tsv"):
        return read_delimited(read_text(path, name), name, columns)
    if suffix in SUFFIXES and is_long_json_lines(path, name):
        values = (own for line, text in text_blocks(path, name) for own in json_values(text, name, line))
        return _objects(RawRow(f"{name}, line {line}", value) for line, value in values)
    if suffix in SUFFIXES:
        return _read_json(read_text(path, name), name, columns, suffix == ".json")
    if language_of_files([path]):
        raise SagkitError(
            f"{name} is a source file, and not a table. {extract_advice(name)} Or, if it has one source a line, name "
            "the file of their targets with --targets."
        )
    raise SagkitError(
        f"{name} is not a format that sagkit reads. Save it as one of {', '.join(SUFFIXES)}; or, if it has one "
        "source a line, name the file of their targets with --targets."
    )


def each_record(path: Path, columns: Columns, name: str) -> Iterator[RawRow]:
    """The raw rows of one file, which must have some, and which messages call `name`.

    Parquet and JSON Lines are read a part at a time.
    """
    records = iter(with_schemas(_records(path, columns, name), columns, path.parent))
    if (first := next(records, None)) is None:
        raise SagkitError(f"{name} is empty: it has no rows.")
    yield first
    yield from records


def read_records(path: Path, columns: Columns) -> list[RawRow]:
    return list(each_record(path, columns, str(path)))


def read_inputs(
    path: Path, source_column: str = "source", source_template: str | None = None, quoting: str | None = None
) -> list[Row]:
    """Input to generate from: a table's source column, or the non-empty lines of any other file."""
    if not path.exists():
        raise SagkitError(f"There is no file {path}.")
    if format_of(path) not in SUFFIXES:
        return [{"source": line} for line in split_lines(read_text(path, str(path))) if line.strip()]
    columns = Columns(source_column, None, None, source_template, quoting)
    splits, columns, _ = plain_rows({"train": read_records(path, columns)}, columns, str(path))
    rows = checked_rows(splits["train"], columns, str(path))
    named = ({folded(key): value for key, value in row.items()} for row in rows)
    return [cast(Row, with_database(row, path.parent)) for row in named]
