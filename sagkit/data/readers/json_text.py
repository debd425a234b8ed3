"""The JSON and JSON Lines parser, whose errors name the line."""

import json
from typing import Any

from sagkit.core.errors import SagkitError, reason
from sagkit.data.schema.text import MAX_NESTING


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in values if keys.count(key) > 1)!r} occurs twice")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def json_values(text: str, name: str, line: int = 1) -> list[tuple[int, Any]]:
    """Each top-level value with its `line`, so that JSON and JSON Lines read alike under either suffix."""
    values: list[tuple[int, Any]] = []
    start, lines_before = 0, line - 1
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
            inside = f" at line {lines_before + error.lineno}, column {error.colno}"
            at = lines_before + error.lineno if text[start] == "[" else line
            raise SagkitError(
                f"{name}, line {at}: broken JSON ({error.msg.removesuffix(' at')}{inside}). Mend it."
            ) from None
        except ValueError as error:
            raise SagkitError(f"{name}, line {line}: {reason(error)}. Mend it.") from None
        except RecursionError:
            raise SagkitError(f"{name}, line {line}: nested deeper than {MAX_NESTING} levels.") from None
        values.append((line, value))
        line += text.count("\n", start, end)
        start = end
