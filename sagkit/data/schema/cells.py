"""Parsers for the lists and column-oriented tables that spreadsheets and pandas write as text or JSON."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_NUMPY_ARRAY = re.compile(rf"\[{_STRING}(?:\s+{_STRING})+\]")


def listed_cell(text: str) -> list[Any] | None:
    """The list that a cell holds as JSON, or as Python or numpy print it; or None."""
    text = text.strip()
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), list) else None
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        # numpy leaves out the commas, and Python would join the texts.
        value = ast.literal_eval(f"[{','.join(re.findall(_STRING, text))}]" if _NUMPY_ARRAY.fullmatch(text) else text)
        return value if isinstance(value, list) else None
    return None


def rows_of_columns(table: Any) -> list[dict[str, Any]] | None:
    """The rows of a JSON object that holds a list for each column or, as pandas writes it, an object by row number."""
    if not (isinstance(table, dict) and table):
        return None
    first = next(iter(table.values()))
    if all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in table.values()):
        by_number = first and all(map(str.isdigit, first))
        return [{name: cells[key] for name, cells in table.items()} for key in first] if by_number else None
    if all(isinstance(cells, list) and len(cells) == len(first) for cells in table.values()):
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)] or None
    return None
