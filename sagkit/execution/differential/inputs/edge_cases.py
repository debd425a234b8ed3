"""Edge cases: inputs that a function was probably never meant for, so that right answers may differ on them."""

import math
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from sagkit.execution.differential.calls.protocol import Call
from sagkit.execution.differential.calls.values import nested

_LARGE_NUMBER, _LONG_SEQUENCE = 10_000, 100
_LIMITS = (2**31 - 1, -(2**31), 2**63 - 1, -(2**63))
_HASH_NAME = re.compile(r"(hash(?!_?(map|set|table))|crc|checksum)\w*\s*\(", re.IGNORECASE)


class Edge(StrEnum):
    NULL = "null"
    EMPTY = "an empty sequence"
    NEGATIVE = "a negative number"
    ZERO = "zero"
    LARGE = "a very large input"
    CHARACTER = "an unusual character"
    SPARE_ITEMS = "an array that is longer than its length"
    # These are told from what the source did.
    OVERFLOW = "an overflow"
    THROW = "an exception"
    NOT_FINITE = "an input that has no finite answer"


def _edges(value: Any) -> Iterator[Edge]:
    if value is None:
        yield Edge.NULL
    elif isinstance(value, dict):
        for inner in (
            value.get("arguments") or value.get("tuple") or [value[tag] for tag in ("set", "map") if tag in value]
        ):
            yield from () if inner is None and "new" in value else _edges(inner)  # A list or a tree ends in null.
    elif isinstance(value, list | str):
        if not 0 < len(value) <= _LONG_SEQUENCE:
            yield Edge.LARGE if value else Edge.EMPTY
        if isinstance(value, str):
            yield from () if value.isascii() and value.isprintable() else (Edge.CHARACTER,)
        else:
            for item in (min(value), max(value)) if set(map(type, value)) in ({int}, {float}) else value:
                yield from _edges(item)
    elif not 0 <= value <= _LARGE_NUMBER:
        yield from (Edge.NEGATIVE,) * (value < 0) + (Edge.LARGE,) * (abs(value) > _LARGE_NUMBER)


def edges_of(call: Call) -> set[Edge]:
    given = [*call.arguments, *(call.receiver.get("arguments", ()) if call.receiver else ())]
    given += [value for _, arguments in call.earlier for value in arguments]
    zeros = {Edge.ZERO for value in given if value == 0 and value is not False}
    return zeros.union(*map(_edges, given))


def is_unbounded(result: Any) -> bool:
    """Whether it has an infinity or a NaN, or is the limit of an integer type, which stands for one."""
    return any(isinstance(value, float) and not math.isfinite(value) for value in nested(result)) or result in _LIMITS


def relies_on_wrapping(code: str) -> bool:
    """Whether the code is like a hash or a generator of random numbers, whose integers are meant to wrap around."""
    mixes_bits = re.search(r"\^|>>>", code) and re.search(r"\w\s*(\*|<<)=?\s*[\w(]", code)
    factors = map(
        int, re.findall(r"\d+", " ".join(map("".join, re.findall(r"\*=?\s*(\d+)|\b(\d+)[uUlL]*\s*\*", code))))
    )
    return bool(
        mixes_bits or _HASH_NAME.search(code) or any(factor > 30 and factor % 2 and factor % 5 for factor in factors)
    )


# A regular expression for a request that names each kind of edge case, or has an example of it.
_MENTIONS = {
    Edge.NEGATIVE: r"(?<!non-)(?<!non )\bnegative|\A(?!.*\bpositive).*(?<![\w)\]])-\d",
    Edge.ZERO: r"zero|non.?negative|\b0\b",
    Edge.EMPTY: r"""(?<!non-)(?<!non )\bempty|\[]|[(, ](''|"")[,)]""",
}


def is_specified(call: Call, request: str) -> bool:
    """Whether a request in words speaks of each kind of edge case that is in the call, and of any stray spaces."""
    mentions = [_MENTIONS[edge] for edge in edges_of(call) if edge in _MENTIONS]
    if any(isinstance(value, str) and value != " ".join(value.split()) for value in nested(list(call.arguments))):
        mentions.append(r"space|blank|strip|trim")
    return all(re.search(mention, request, re.IGNORECASE | re.DOTALL) for mention in mentions)
