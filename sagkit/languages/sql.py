"""SQL's tokens and syntax. The dialect is SQLite's."""

import re
import sqlite3
from contextlib import closing

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'(?:''|[^'])*'?|"(?:""|[^"])*"?|`[^`]*`?|\[[^\]]*]|\.?\d[\w.]*|\w+|[<>!=]=|<>|\|\||\S""",
    re.DOTALL,
)
_SYNTAX = re.compile("syntax error|incomplete input|unrecognized token|null character")


def sql_tokens(code: str) -> list[tuple[int, str]]:
    """Each with its offset. What is not quoted is in lower case, and a last semicolon is left out."""
    tokens = [(match.start(), match[0]) for match in _TOKEN.finditer(code)]
    tokens = tokens[:-1] if tokens and tokens[-1][1] == ";" else tokens
    return [(at, text if text[0] in "'\"" or len(text.lower()) != len(text) else text.lower()) for at, text in tokens]


def _statements(code: str) -> list[tuple[int, str]]:
    found, start = [], 0
    for at in [*(at + 1 for at, token in sql_tokens(code) if token == ";"), len(code)]:
        if at == len(code) or "\0" in code or sqlite3.complete_statement(code[start:at]):
            found.append((start, code[start:at]))
            start = at
    return [one for one in found if any(not text.startswith(("--", "/*")) for _, text in sql_tokens(one[1]))]


def sql_fault(code: str) -> tuple[int, str] | None:
    """The offset and message of the first syntax error. Statements are only prepared, and may do nothing."""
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
    for _, token in sql_tokens(query):
        depth += (token == "(") - (token == ")")
        if token == "order" and not depth:
            return True
    return False
