"""Text-to-SQL databases: finding the SQLite file that a row names, and describing its schema for a prompt."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.data.schema.columns import DATABASE_COLUMNS, Columns, RawRow, folded
from sagkit.data.schema.raw_rows import RawRows

# Where Spider and BIRD keep a folder for each database. BIRD's archives unpack with or without a second level.
_DATABASE_FOLDERS = (
    "",
    "database/",
    "test_database/",
    *(f"{split}_databases/" * depth for split in ("dev", "train", "test") for depth in (1, 2)),
)
_COLUMNS = """
    SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type IN ('table', 'view') AND tables.name NOT GLOB 'sqlite_*' ORDER BY tables.rowid, columns.cid
"""


def with_database(row: Mapping[str, Any], folder: str | Path | None) -> dict[str, Any]:
    """`row`, with the whole path of its `database` if that is a file in `folder` or in the present one."""
    values = {folded(key): value.strip() for key, value in row.items() if isinstance(value, str)}
    names = filter(None, map(values.get, DATABASE_COLUMNS))
    if (name := next(names, None)) is None:
        return dict(row)
    forms = (
        name,
        f"{name}.sqlite",
        f"{name}.db",
        *(f"{inner}{name}/{name}.sqlite" for inner in _DATABASE_FOLDERS),
    )
    paths = (Path(top, form) for top in (folder or "", "") for form in forms)
    found = next(filter(os.path.isfile, paths), None)
    others = {key: value for key, value in row.items() if folded(key) != "database"}
    return others | {"database": str(found.resolve()) if found else name}


def _identifier(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) else '"' + name.replace('"', '""') + '"'


def _schema(file: Path, place: str) -> str:
    tables: dict[str, list[str]] = {}
    # An immutable database opens in a folder that cannot be written, but without the tables in its write-ahead log.
    is_immutable = not Path(f"{file}-wal").exists()
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable={is_immutable:d}", uri=True)) as database:
            for table, name in database.execute(_COLUMNS):
                tables.setdefault(_identifier(table), []).append(_identifier(name))
    except sqlite3.Error as error:
        raise SagkitError(f"{place}: cannot read the tables of {file} ({error}).") from None
    if not tables:
        raise SagkitError(f"{place}: {file} has no tables.")
    return "\n".join(f"{table}({', '.join(names)})" for table, names in tables.items())


def with_schemas(rows: Iterable[RawRow], columns: Columns, folder: Path) -> Iterable[RawRow]:
    """The rows with a `schema`, if the template names one that they lack: `table(column, ...)` on each line."""
    if "schema" not in map(folded, columns.fields):
        return rows
    names = (rows := RawRows(rows)).folded_names.keys()
    return rows if "schema" in names or names.isdisjoint(DATABASE_COLUMNS) else _described(rows, folder)


def _described(rows: Iterable[RawRow], folder: Path) -> Iterator[RawRow]:
    schemas: dict[str, str] = {}
    for place, values in rows:
        if (file := str(with_database(values, folder).get("database") or "")) not in schemas:
            if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for a very long name)
                raise SagkitError(f"{place}: {{schema}} needs its database, and there is no {file!r} in {folder}.")
            schemas[file] = _schema(Path(file), place)
        yield RawRow(place, {**values, "schema": schemas[file]})
