"""Serializing arguments for a test harness, and comparing values across languages."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

from sagkit.execution.judging.tests import NUMBER

Arguments = Sequence[Any]
# C++ prints six digits.
_PRINTED_TOLERANCE = 2e-5


class TypeMismatchError(Exception):
    """A value is not of the type that a parameter takes."""


def _words(value: Any, type_code: str) -> Iterator[str]:
    if type_code[0] in "[s" and isinstance(value, str | list):
        yield str(len(value))
        for item in value:
            yield from _words(item, re.sub(r"^\[\d*", "", type_code) if type_code[0] == "[" else "c")
    elif type_code in "ci" and isinstance(value, str) and len(value) == 1:
        yield str(ord(value))
    elif (type_code in "idb" and isinstance(value, int)) or (type_code == "d" and isinstance(value, float)):
        yield str(+value)
    else:
        raise TypeMismatchError


def encoded(arguments: Arguments, type_codes: Sequence[str] | None) -> str:
    """Python gets JSON. The others get numbers: a character is its code, and a sequence starts with its length."""
    if type_codes is None:
        return json.dumps(arguments)
    if len(type_codes) != len(arguments):
        raise TypeMismatchError
    return " ".join(chain.from_iterable(map(_words, arguments, type_codes)))


def is_comparable(value: Any) -> bool:
    """False for an object, an infinity or a NaN, or whatever holds one."""
    if isinstance(value, dict):
        return "unordered" in value and is_comparable(value["unordered"])
    if isinstance(value, list):
        return all(map(is_comparable, value))
    return not isinstance(value, float) or math.isfinite(value)


def _items(value: Any, is_unordered: bool) -> Any:
    items = value.get("unordered") if isinstance(value, dict) else list(value) if isinstance(value, str) else value
    return sorted(items, key=json.dumps) if is_unordered and isinstance(items, list) else items


def same_value(expected: Any, got: Any, tolerance: float) -> bool:
    """True is 1, and a string is a list of its characters. Only an `expected` decimal has a tolerance."""
    if isinstance(expected, float) and isinstance(got, int | float):
        return abs(got) < 1e308 and math.isclose(expected, got, rel_tol=tolerance, abs_tol=tolerance)
    if not (isinstance(expected, list | dict) or isinstance(got, list | dict)):
        return bool(expected == got)
    ours, theirs = (_items(side, dict in (type(expected), type(got))) for side in (expected, got))
    if not (isinstance(ours, list) and isinstance(theirs, list)):
        return False
    return len(ours) == len(theirs) and all(same_value(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))


def same_printed(expected: str, got: str) -> bool:
    """Compare word by word and line by line. Two numbers need only be close, unless both are integers."""

    def same_word(word: str, other: str) -> bool:
        are_decimals = NUMBER.fullmatch(word) and NUMBER.fullmatch(other) and re.search("[.eE]", word + other)
        return word == other or bool(are_decimals and same_value(float(word), float(other), _PRINTED_TOLERANCE))

    ours, theirs = (re.findall(r"\S+|\n", re.sub(r"\s*\n\s*", "\n", text.strip())) for text in (expected, got))
    return all(same_word(*words) for words in zip_longest(ours, theirs, fillvalue=""))


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(map(shown, value['unordered']))}}}" if "unordered" in value else "an object"
    return f"[{', '.join(map(shown, value))}]" if isinstance(value, list) else repr(value)
