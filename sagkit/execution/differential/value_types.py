"""The types that inputs can be generated for, in a form that no one language owns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self


class Kind(StrEnum):
    """Each comment gives the form of a value as JSON. Harnesses write results in the same forms."""

    INT = "int"  # A number from `low` to `high`.
    FLOAT = "float"  # A number. A result may also be NaN, Infinity or -Infinity.
    BOOL = "bool"
    CHAR = "char"  # A string of one character, whose code is at most `high`.
    STRING = "string"  # A string of such characters.
    LIST = "list"  # An array of `parts[0]`, with room for at most `size` items if that is not 0.
    SET = "set"  # {"set": [item, ...]}
    MAP = "map"  # {"map": [[key, value], ...]}, of `parts[0]` and `parts[1]`.
    TUPLE = "tuple"  # {"tuple": [item, ...]}, with an item for each of `parts`. A result is a plain array.
    OPTIONAL = "optional"  # null, or a `parts[0]`.
    NULLABLE = "nullable"  # The same for a reference or a pointer, which is seldom meant to be null.
    ENUM = "enum"  # {"enum": one of `names`, "type": `name`}. A result has the constant's number as "value" too.
    # {"new": `name`, "arguments": [...]}, for a constructor whose parameters are `parts` and `names`.
    # A result is {"object": {field: value, ...}}, or {"opaque": true} if it cannot be looked into.
    OBJECT = "object"
    UNKNOWN = "unknown"  # No input can be made for the type `name`.


@dataclass(frozen=True)
class ValueType:
    """The default bounds are those of Python's values, as far as they are tried."""

    kind: Kind
    parts: tuple["ValueType", ...] = ()
    low: int = -(2**31)
    high: int = 2**31 - 1
    size: int = 0
    name: str = ""
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Self:
        """Read a harness's JSON object, which has these fields as its keys."""
        parts, names = tuple(map(cls.of, described.get("parts", ()))), tuple(described.get("names", ()))
        return cls(**{**described, "kind": Kind(described["kind"]), "parts": parts, "names": names})

    @property
    def present(self) -> "ValueType":
        """The type of the values other than null."""
        return self.parts[0].present if self.kind in (Kind.OPTIONAL, Kind.NULLABLE) else self

    @property
    def dimensions(self) -> int:
        """How many times a value can be indexed by position."""
        own = self.present
        return 1 + own.parts[0].dimensions if own.kind is Kind.LIST else int(own.kind is Kind.STRING)

    def walk(self) -> Iterator["ValueType"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def list_of(item: ValueType, depth: int = 1) -> ValueType:
    return ValueType(Kind.LIST, (list_of(item, depth - 1),)) if depth else item
