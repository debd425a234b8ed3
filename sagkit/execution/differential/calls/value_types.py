"""The types that inputs can be generated for, in a form that no one language owns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

# How many links may be followed from an object, by the number that its constructor takes.
_LINK_DEPTHS = {0: 0, 1: 15, 2: 5, 3: 3}


class Kind(StrEnum):
    """Each comment gives the form of a value as JSON. Harnesses write results in the same forms."""

    INT = "int"  # A number from `low` to `high`.
    FLOAT = "float"  # A number. A result may also be NaN, Infinity or -Infinity.
    BOOL = "bool"
    CHAR = "char"  # A string of one character, whose code is at most `high`.
    STRING = "string"  # A string of such characters.
    LIST = "list"  # An array of `parts[0]`, with at least `low` items, and at most `size` if that is not 0.
    SET = "set"  # {"set": [item, ...]}
    MAP = "map"  # {"map": [[key, value], ...]}, of `parts[0]` and `parts[1]`.
    TUPLE = "tuple"  # {"tuple": [item, ...]}, with an item for each of `parts`. A result is a plain array.
    OPTIONAL = "optional"  # null, or a `parts[0]`. For a link, `size` is how many its object has.
    NULLABLE = "nullable"  # The same for a reference or a pointer, which is seldom meant to be null.
    ENUM = "enum"  # {"enum": one of `names`, "type": `name`}. A result has the constant's number as "value" too.
    # {"new": `name`, "arguments": [...]}, for a constructor whose parameters are `parts` and `names`.
    # A result is {"object": {field: value, ...}}, or {"opaque": true} if it cannot be looked into.
    OBJECT = "object"
    # A harness gives this for a constructor's parameter that points to its own class, as a list's node does. It is read
    # as optional objects, down to where a list or a tree must end. There it is kept, and its only value is null.
    LINK = "link"
    UNKNOWN = "unknown"  # No input can be made for the type `name`.


@dataclass(frozen=True)
class ValueType:
    """The default bounds are those of Python's values, as far as they are tried."""

    kind: Kind
    parts: tuple["ValueType", ...] = ()
    low: int = -(2**30)
    high: int = 2**30
    size: int = 0
    name: str = ""
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Self:
        """Read a harness's JSON object, which has these fields as its keys."""
        parts, names = tuple(map(cls.of, described.get("parts", ()))), tuple(described.get("names", ()))
        own = node = cls(**{**described, "kind": Kind(described["kind"]), "parts": parts, "names": names})
        for _ in range(_LINK_DEPTHS.get(links := sum(part.kind is Kind.LINK for part in parts), 2)):
            link = cls(Kind.OPTIONAL, (node,), size=links)
            node = replace(own, parts=tuple(link if part.kind is Kind.LINK else part for part in parts))
        return node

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


class TypeMismatchError(Exception):
    """A value is not of the type that a parameter takes."""


def to_python(value: Any) -> Any:
    """A generated value as plain Python. An enum's constant is its name, and an object its constructor's arguments."""
    if not isinstance(value, dict):
        return list(map(to_python, value)) if isinstance(value, list) else value
    if "map" in value:
        return {_hashable(key): item for key, item in to_python(value["map"])}
    if "set" in value:
        return set(map(_hashable, to_python(value["set"])))
    return value["enum"] if "enum" in value else tuple(to_python(value.get("tuple", value.get("arguments"))))


def _hashable(value: Any) -> Any:
    return (
        tuple(map(_hashable, value.items() if isinstance(value, dict) else value))
        if isinstance(value, list | set | dict | tuple)
        else value
    )


def from_python(value: Any, own: ValueType) -> Any:
    """The inverse of `to_python`, for a value that a user wrote."""
    kind, is_listed = own.kind, isinstance(value, list | tuple | set)
    if kind is Kind.LINK and value is None:
        return None
    if kind in (Kind.OPTIONAL, Kind.NULLABLE):
        return None if value is None else from_python(value, own.parts[0])
    if kind is Kind.FLOAT and isinstance(value, int | float):
        return float(value)
    if kind in (Kind.INT, Kind.BOOL) and isinstance(value, int):
        return bool(value) if kind is Kind.BOOL else int(value)
    if kind is Kind.STRING and isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "".join(value)
    if isinstance(value, str) and (kind is Kind.STRING or (kind is Kind.CHAR and len(value) == 1)):
        return value
    if kind is Kind.ENUM and str(value).rpartition(".")[2] in own.names:
        return {"enum": value.rpartition(".")[2], "type": own.name}
    if kind is Kind.MAP and isinstance(value, dict):
        return {"map": [list(map(from_python, pair, own.parts)) for pair in value.items()]}
    if kind in (Kind.LIST, Kind.SET) and is_listed:
        items = [
            from_python(item, own.parts[0]) for item in (sorted(value, key=repr) if isinstance(value, set) else value)
        ]
        return items if kind is Kind.LIST else {"set": items}
    if kind in (Kind.TUPLE, Kind.OBJECT) and is_listed and len(value) == len(own.parts):
        items = list(map(from_python, value, own.parts))
        return {"tuple": items} if kind is Kind.TUPLE else {"new": own.name, "arguments": items}
    raise TypeMismatchError


def type_of(value: Any) -> ValueType | None:
    """The type of a Python value, or None if it is null or an empty collection."""
    if not isinstance(value, list | set | dict):
        kind = {int: Kind.INT, float: Kind.FLOAT, bool: Kind.BOOL, str: Kind.STRING}.get(type(value))
        return ValueType(kind) if kind else None
    columns = (value, value.values()) if isinstance(value, dict) else (value,)
    # One decimal among integers makes them all decimals.
    parts = [
        max(filter(None, map(type_of, column)), key=lambda own: own.kind is Kind.FLOAT, default=None)
        for column in columns
    ]
    kind = Kind.MAP if isinstance(value, dict) else Kind.SET if isinstance(value, set) else Kind.LIST
    return ValueType(kind, tuple(filter(None, parts))) if all(parts) else None
