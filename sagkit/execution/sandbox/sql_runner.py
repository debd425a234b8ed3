"""The script that runs one query in the sandbox, and prints each row as a line of JSON values. It imports no sagkit."""

import json
import sqlite3
import sys
from pathlib import Path

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def _run(query: Path, file: Path) -> None:
    database = sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1" if file.is_file() else ":memory:", uri=True)
    database.text_factory = lambda text: text.decode(errors="replace")
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
    rows = database.execute(query.read_text("utf-8"))
    if rows.description is None:
        raise sqlite3.ProgrammingError("it is not a query")
    for row in rows:
        print(json.dumps(row, default=bytes.hex)[1:-1])


if __name__ == "__main__":
    try:
        _run(*map(Path, sys.argv[1:]))
    except (sqlite3.Error, ValueError) as error:
        sys.exit(f"{type(error).__name__}: {error}")
