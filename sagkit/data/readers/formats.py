"""Reading one file's records: JSON Lines, JSON, CSV or Parquet."""

import shlex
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
from sagkit.data.schema.text import SUFFIXES, format_of, read_text, split_lines
from sagkit.data.schema.validation import checked_rows
from sagkit.languages.table import language_of_files

# Lists of objects that are part of one row.
_ROW_LISTS = ("messages", "conversations", "conversation", "prompt", "completion", "history", "tools", "functions")


def extract_advice(path: str) -> str:
    return f"To make a row of each function in it, run `sagkit data extract {shlex.quote(path)} -o DIR`."


def read_parquet(path: Path, name: str) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read()
    except FileNotFoundError:
        raise SagkitError(f"{name} is missing.") from None
    except (pa.ArrowException, OSError) as error:
        raise SagkitError(f"{name} is not a whole Parquet file: {reason(error)}.") from None


def _is_benchmark_row(values: dict[str, object]) -> bool:
    return layout_of(values) is not None and not all(isinstance(cell, list | dict) for cell in values.values())


def _read_json(text: str, name: str, columns: Columns, is_one_value: bool) -> list[RawRow]:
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
    for place, row in records:
        if not isinstance(row, dict):
            raise SagkitError(f'{place} is not an object such as {{"source": "...", "target": "..."}}.')
    return [record for record in records if record.values]


def read_records(path: Path, columns: Columns, name: str | None = None) -> list[RawRow]:
    """The raw rows of one file, which must have some. `name` is what messages call the file, by default its path."""
    name = name or str(path)
    suffix = format_of(path)
    if suffix == ".parquet":
        rows = read_parquet(path, name).to_pylist()
        records = [RawRow(f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)]
    elif suffix in (".csv", ".tsv"):
        records = read_delimited(read_text(path, name), name, columns)
    elif suffix in SUFFIXES:
        records = _read_json(read_text(path, name), name, columns, suffix == ".json")
    elif language_of_files([path]):
        raise SagkitError(
            f"{name} is a source file, and not a table. {extract_advice(name)} Or, if it has one source a line, name "
            "the file of their targets with --targets."
        )
    else:
        raise SagkitError(
            f"{name} is not a format that sagkit reads. Save it as one of {', '.join(SUFFIXES)}; or, if it has one "
            "source a line, name the file of their targets with --targets."
        )
    if not records:
        raise SagkitError(f"{name} is empty: it has no rows.")
    return with_schemas(records, columns, path.parent)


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
