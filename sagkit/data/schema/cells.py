"""Parsers for the lists and column-oriented tables that spreadsheets and pandas write as text or JSON."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.languages.syntax import python_literal

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_NUMPY_TOKEN = re.compile(
    rf"(?P<value>{_STRING}|-?\d[\d.e+-]*|None|True|False|[]}}])|(?P<start>[\[{{])|(?P<mark>[,:](?!\s*dtype=))"
    r"|\s+|array\(|(?<=])(?:,\s*dtype=\w+)?\)|(?P<unknown>.)"
)


def _without_numpy(text: str) -> str:
    """An array as numpy prints it, as a Python list. numpy leaves out the commas, and Python would join the texts."""
    parts, follows_value = [], False
    for token in _NUMPY_TOKEN.finditer(text):
        if token["unknown"]:
            return text
        if token.lastgroup:
            parts.append(f",{token[0]}" if follows_value and token[0] not in ",:]}" else token[0])
            follows_value = token.lastgroup == "value"
    return "".join(parts)


def _parsed(text: str) -> Any:
    """The value that a cell holds as JSON, or as Python or numpy print it; or None."""
    text = text.strip()
    with suppress(ValueError, RecursionError):
        # `int` refuses a text of over 4,300 digits, and contest problems have such answers.
        return json.loads(text, parse_int=lambda digits: int(Decimal(digits)))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return python_literal(_without_numpy(text))
    return None


def listed_cell(text: str) -> list[Any] | None:
    """The list that a cell holds as text, or None."""
    return value if isinstance(value := _parsed(text), list) else None


def list_in(cell: Any, name: str, place: str) -> list[Any]:
    """The list in a cell, which may hold it as text, or be empty."""
    value = listed_cell(cell) if isinstance(cell, str) and cell.strip() else cell or []
    if not isinstance(value, list):
        raise SagkitError(f"{place}: {name} must be a list, and in a text cell a JSON list. Mend it.")
    return value


def object_in(cell: Any, name: str, place: str) -> dict[str, Any]:
    """The object in a cell, which may hold it as text, or be empty."""
    value = _parsed(cell) if isinstance(cell, str) and cell.strip() else cell or {}
    if not isinstance(value, dict):
        raise SagkitError(f"{place}: {name} must be a JSON object. Mend it.")
    return value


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
