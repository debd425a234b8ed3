"""SQL syntax checks, in SQLite's dialect and without a database's tables."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from sagkit.languages.lexers import sql_tokens

_SYNTAX = re.compile("syntax error|incomplete input|unrecognized token|null character")


def _statements(code: str) -> Iterator[tuple[int, str]]:
    """Each statement with its offset. One that holds only comments is left out."""
    start = 0
    for end in [*(token.end for token in sql_tokens(code) if token.text == ";"), len(code)]:
        if end == len(code) or "\0" in code or sqlite3.complete_statement(code[start:end]):
            if any(not token.text.startswith(("--", "/*")) for token in sql_tokens(code[start:end])):
                yield start, code[start:end]
            start = end


def sql_fault(code: str) -> tuple[int, str] | None:
    """The offset and message of the first syntax error. Statements are compiled, and never run."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_PRAGMA))
        for start, statement in _statements(code):
            try:
                database.execute(statement if re.match(r"(?i)\s*explain\b", statement) else f"EXPLAIN {statement}")
            except (sqlite3.Error, ValueError) as error:
                if _SYNTAX.search(str(error)):
                    near = re.search(r'"(.+)"', str(error))
                    return start + (max(statement.find(near[1]), 0) if near else len(statement)), str(error)
    return None


def is_ordered(query: str) -> bool:
    """Whether the outermost query has an ORDER BY."""
    depth = 0
    for token, _, _ in sql_tokens(query):
        depth += (token == "(") - (token == ")")
        if token == "order" and not depth:
            return True
    return False
