"""Comparing and showing values across languages. `value_types.Kind` gives their forms."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from sagkit.execution.judging.tests import NUMBER

# C++ prints six digits.
_PRINTED_TOLERANCE = 2e-5
# A number such as 0.50 was formatted on purpose. One with more digits is only an approximation.
_FIXED_POINT = re.compile(r"-?\d+\.\d{1,3}0")
# Variables that only speed a function up, or hold its work in progress. A translation may do without them.
_SCRATCH = re.compile(r"dp\d?|\w*(memo|cache|lookup|visited|scratch)\w*|te?mp\d?|modcount")


class Tolerance(NamedTuple):
    relative: float = 1e-9
    absolute: float = 0


@lru_cache(maxsize=2**14)
def folded(name: str) -> str:
    """A name as it is in any naming style."""
    return re.sub(r"^m_|_", "", name).lower()


def is_scratch(name: str) -> bool:
    return bool(_SCRATCH.fullmatch(folded(name)))


def nested(value: Any) -> Iterator[Any]:
    """The value, and all the values in it. A collection is given as the list of its items."""
    if isinstance(value, dict):
        if "object" in value or "arguments" in value:
            for inner in value["object"].values() if "object" in value else value["arguments"]:
                yield from nested(inner)
            return
        value = _items(value) if "enum" not in value and "opaque" not in value else value
    yield value
    for item in value if isinstance(value, list) else ():
        yield from nested(item)


def is_comparable(value: Any) -> bool:
    """False for an opaque object, a collection that holds one, or an object whose fields are all such."""
    if isinstance(value, dict):
        if "object" in value:
            return not value["object"] or any(map(is_comparable, value["object"].values()))
        return "opaque" not in value and is_comparable(_items(value))
    return not isinstance(value, list) or all(map(is_comparable, value))


def _items(value: Any) -> Any:
    """The list of a value's items, or None if it has none."""
    if isinstance(value, dict):
        if "object" in value:
            return list(value["object"].values())
        return next((value[tag] for tag in ("set", "map", "tuple", "bytes") if tag in value), None)
    return list(value) if isinstance(value, list | str) else None


def _order(value: Any) -> tuple[Any, ...]:
    """A sort key that is the same for the same values."""
    if isinstance(value, int | float):
        return 0, value
    if isinstance(value, str) and len(value) == 1:
        return 1, value
    return (2, repr(value)) if (items := _items(value)) is None else (3, list(map(_order, items)))


def unmatched(expected: Mapping[str, Any], got: Mapping[str, Any], tolerance: Tolerance) -> str | None:
    """The first expected variable whose value is not under its name in `got`, nor under any name that is new there."""
    theirs, ours = {folded(name): value for name, value in got.items()}, set(map(folded, expected))
    renamed = [value for name, value in theirs.items() if name not in ours]
    for name, value in expected.items():
        others = [theirs[folded(name)]] if folded(name) in theirs else renamed
        if is_comparable(value) and not is_scratch(name) and not any(same_value(value, x, tolerance) for x in others):
            return name
    return None


def _same_constant(constant: Mapping[str, Any], other: Any) -> bool:
    name = other.get("enum") if isinstance(other, dict) else other
    return folded(name) == folded(constant["enum"]) if isinstance(name, str) else constant.get("value", ...) == other


def _codes(items: list[Any]) -> list[Any]:
    """Bytes may be signed, or be characters."""
    return [ord(x) if isinstance(x, str) and len(x) == 1 else x % 256 if isinstance(x, int) else x for x in items]


def same_value(expected: Any, got: Any, tolerance: Tolerance) -> bool:
    """True is 1, a string is a list of its characters, and a set has no order. Only `expected` decimals are inexact."""
    if expected == got:
        return True
    if isinstance(expected, float) and isinstance(got, int | float):
        if not math.isfinite(expected) or abs(got) > 1e308:
            return math.isnan(expected) and got != got
        return math.isclose(expected, got, rel_tol=tolerance.relative, abs_tol=tolerance.absolute)
    tags = [tag for side in (expected, got) if isinstance(side, dict) for tag in side]
    if "enum" in tags:
        return _same_constant(
            *((expected, got) if isinstance(expected, dict) and "enum" in expected else (got, expected))
        )
    if isinstance(expected, dict) and "object" in expected and isinstance(got, dict) and {"object", "map"} & set(got):
        fields = got["object"] if "object" in got else {str(name): value for name, value in got["map"]}
        return unmatched(expected["object"], fields, tolerance) is None
    ours, theirs = _items(expected), _items(got)
    if ours is None or theirs is None or len(ours) != len(theirs) or (type(expected) is type(got) is str):
        return False
    if isinstance(expected, list) and "set" in tags and len(ours) > 1:  # The order has been lost.
        return False
    if "bytes" in tags:
        return _codes(ours) == _codes(theirs)
    if "set" in tags or "map" in tags:
        ours, theirs = sorted(ours, key=_order), sorted(theirs, key=_order)
    return all(same_value(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))


def same_printed(expected: str, got: str) -> bool:
    """Compare lines, their indentation and their words. Two numbers need only be close, unless both are integers."""

    def same_word(word: str, other: str) -> bool:
        are_decimals = NUMBER.fullmatch(word) and NUMBER.fullmatch(other) and re.search("[.eE]", word + other)
        if _FIXED_POINT.fullmatch(word) or _FIXED_POINT.fullmatch(other):
            return word == other
        tolerance = Tolerance(_PRINTED_TOLERANCE, 0 if "e" in word.lower() else _PRINTED_TOLERANCE)
        return word == other or bool(are_decimals and same_value(float(word), float(other), tolerance))

    lines = ("\n".join(filter(None, map(str.rstrip, text.split("\n")))) for text in (expected, got))
    ours, theirs = (re.findall(r"^  +|\S+|[\n\t]", text, re.MULTILINE) for text in lines)
    return all(same_word(*words) for words in zip_longest(ours, theirs, fillvalue=""))


def shown(value: Any) -> str:
    """The value in Python's syntax."""
    if not isinstance(value, dict):
        return f"[{', '.join(map(shown, value))}]" if isinstance(value, list) else repr(value)
    if "enum" in value:
        return f"{value.get('type', '')}.{value['enum']}".lstrip(".")
    if "new" in value:
        return f"{value['new']}({shown(value['arguments'])[1:-1]})"
    if "object" in value:
        return f"object({', '.join(f'{name}={shown(field)}' for name, field in value['object'].items())})"
    if "map" in value:
        return f"{{{', '.join(f'{shown(key)}: {shown(item)}' for key, item in value['map'])}}}"
    if (items := _items(value)) is None:
        return "an object"
    if "tuple" in value:
        return f"({shown(items)[1:-1]}{',' * (len(items) == 1)})"
    return f"bytes({items})" if "bytes" in value else f"{{{shown(items)[1:-1]}}}" if items else "set()"
