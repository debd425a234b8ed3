"""Reading one file's records: JSON Lines, JSON, CSV or Parquet."""

import json
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sagkit.data.columns import Columns, Record
from sagkit.data.delimited import read_delimited
from sagkit.data.rows import checked_rows
from sagkit.data.text import MAX_NESTING, read_text, split_lines
from sagkit.errors import SagkitError, reason

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def format_of(path: PurePath) -> str:
    """The file's suffix in lower case, looking past `.gz`."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def read_parquet(path: Path, name: str) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read()
    except (pa.ArrowException, OSError) as error:
        raise SagkitError(f"{name} is not a whole Parquet file: {reason(error)}.") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in values if keys.count(key) > 1)!r} occurs twice")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _json_values(text: str, name: str) -> list[tuple[int, Any]]:
    """Each top-level value with its line, so that JSON and JSON Lines read alike under either suffix."""
    values: list[tuple[int, Any]] = []
    start, line = 0, 1
    while True:
        while start < len(text) and (text[start].isspace() or text[start] == "\ufeff"):
            line += text[start] == "\n"
            start += 1
        if start == len(text):
            return values
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # An unclosed line of JSON Lines only fails on the next, so blame where the value began.
            inside = f" at line {error.lineno}, column {error.colno}"
            at = error.lineno if text[start] == "[" else line
            raise SagkitError(f"{name}, line {at}: broken JSON ({error.msg}{inside}). Mend it.") from None
        except ValueError as error:
            raise SagkitError(f"{name}, line {line}: {reason(error)}. Mend it.") from None
        except RecursionError:
            raise SagkitError(f"{name}, line {line}: nested deeper than {MAX_NESTING} levels.") from None
        values.append((line, value))
        line += text.count("\n", start, end)
        start = end


def _read_json(text: str, name: str, columns: Columns) -> list[Record]:
    values = _json_values(text, name)
    records = [Record(f"{name}, line {line}", value) for line, value in values]
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and not isinstance(whole.get(columns.source), str):
        tables = [key for key, rows in whole.items() if isinstance(rows, list) and dict in map(type, rows)]
        if len(tables) > 1:
            raise SagkitError(f"{name} holds several lists of rows: {tables}. Save one file for each split.")
        whole = whole[tables[0]] if tables else None
    if isinstance(whole, list):
        records = [Record(f"{name}, row {number}", row) for number, row in enumerate(whole, start=1)]
    for place, row in records:
        if not isinstance(row, dict):
            raise SagkitError(f'{place} is not an object such as {{"source": "...", "target": "..."}}.')
    return [record for record in records if record.values]


def read_records(path: Path, columns: Columns, name: str | None = None) -> list[Record]:
    """The rows of one file; never none. `name` is what messages call it, by default its path."""
    name = name or str(path)
    suffix = format_of(path)
    if suffix == ".parquet":
        rows = read_parquet(path, name).to_pylist()
        records = [Record(f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)]
    elif suffix in (".csv", ".tsv"):
        records = read_delimited(read_text(path, name), name, columns)
    elif suffix in SUFFIXES:
        records = _read_json(read_text(path, name), name, columns)
    else:
        raise SagkitError(
            f"{name} is not a format that sagkit reads. Save it as one of {', '.join(SUFFIXES)}; or, if it has one "
            "source a line, name the file of their targets with --targets."
        )
    if not records:
        raise SagkitError(f"{name} is empty: it has no rows.")
    return records


def read_sources(path: Path, source_column: str = "source") -> list[str]:
    """Input to generate from: a table's source column, or the non-empty lines of any other file."""
    if not path.exists():
        raise SagkitError(f"There is no file {path}.")
    if format_of(path) not in SUFFIXES:
        return [line for line in split_lines(read_text(path, str(path))) if line.strip()]
    columns = Columns(source=source_column, target=None)
    return [row["source"] for row in checked_rows(read_records(path, columns), columns, str(path))]
