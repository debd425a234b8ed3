"""The requests that a test harness reads from stdin, and the replies that it writes.

A request is one line of words: `RUN MAX_STEPS SECONDS COUNT`, then `COUNT` addresses of functions, then the values.
Run 0 asks for the `Signature` of the one address. Any other run starts from fresh state. It builds the receiver of the
last function if that has one, and then calls each function in turn, on that one receiver. The reply is the `Outcome`
of the last call. If anything before it throws, the outcome is an `error`.

Python's harness gets the values as JSON: `[receiver, [arguments, ...]]`. The others get numbers, the receiver's first:

- a boolean is 0 or 1, a character is its code, and an enum's constant is its place among the `names`;
- a string, list, set or map is its length and then its items, with each key before its value;
- a tuple is its items, and an object is its constructor's arguments;
- an optional or nullable value is 0 for null, or 1 and the value.

Each of the calls may take `MAX_STEPS` steps, which `probes.py` defines. `SECONDS` of processor time only stop work that
no probe counts. A reply is a line of `sagkit` and a JSON object. A harness may end after an overrun.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

from sagkit.execution.differential.calls.value_types import Kind, TypeMismatchError, ValueType

Arguments = Sequence[Any]


class Signature(NamedTuple):
    """The types of a function's parameters, and of the object that it is called on. A constructor has no receiver."""

    parameters: tuple[ValueType, ...] = ()
    receiver: ValueType | None = None

    @classmethod
    def of(cls, reply: Mapping[str, Any]) -> Self:
        receiver = reply.get("receiver")
        return cls(tuple(map(ValueType.of, reply["parameters"])), receiver and ValueType.of(receiver))

    @property
    def obstacle(self) -> str:
        """Why no inputs can be made for the function, if none can."""
        if self.receiver and any(part.kind is Kind.UNKNOWN for part in self.receiver.walk()):
            return "is a method of a class that cannot be constructed"
        unknown = [part.name for own in self.parameters for part in own.walk() if part.kind is Kind.UNKNOWN]
        return f"takes a type that inputs cannot be made for: {unknown[0]}" if unknown else ""


class Call(NamedTuple):
    """A test input. `earlier` calls come first, each with its function's number: 0 is the function under test."""

    arguments: Arguments
    receiver: Any = None
    earlier: Sequence[tuple[int, Arguments]] = ()


class Request(NamedTuple):
    call: Call
    max_steps: int
    run: int = 1  # Memory that nothing has set, and random numbers, differ from one run to another.


class Outcome(NamedTuple):
    """What one call did. `value_types.Kind` gives the forms of its values."""

    result: Any = None  # The returned value, or the object that a constructor made.
    after: Sequence[Any] = ()  # The arguments after the call.
    printed: str = ""
    # The new value of each global, static field or field of the receiver that the call changed, by its bare name.
    changes: Mapping[str, Any] = {}
    thrown: str = ""  # The type of the exception that left the function, then any colon and message.
    # How it failed in a way that the language does not define: a crash, a failed assertion, or no stack or memory left.
    error: str = ""
    overrun: bool = False  # Whether it was stopped at a limit.
    overflowed: bool = False  # Whether an integer wrapped around in any of the calls, where the harness can tell.
    # 2 if the result is a list that has one mutable object twice. Otherwise 1 if one occurs twice among the arguments,
    # the receiver, the result and the fields of those two, and else 0. It is None where the harness cannot tell.
    sharing: int | None = None
    unowned: Sequence[str] = ()  # Those of Python's `changes` that other objects than the receiver would see.
    is_lazy: bool = False  # Whether Python's result is an iterator.
    line: int | None = None  # The line of the exception, if it is known.
    on_loading: bool = False  # Whether the error came as the code was loaded, before the call.
    steps: int = 0  # The most that any of the request's calls took.
    hits: Sequence[int] = ()  # The branch probes that it passed.
    compared: Sequence[Sequence[Any]] = ()  # [comparison, relations, left, right], as `probes.py` describes.
    literals: Sequence[str] = ()  # With `for_assertions`, `result` and `after` as Python source, if they have any.
    is_unordered: bool = False  # With `any_set_order`, whether the order of the result's items is a set's.

    @classmethod
    def of(cls, reply: Mapping[str, Any]) -> Self:
        return cls(**{key: reply[key] for key in cls._fields if key in reply})

    @property
    def is_defined(self) -> bool:
        return not (self.error or self.overrun)

    def does_as(self, other: Self) -> bool:
        """Whether the two are the same in all that a caller could see. Their texts are compared, so a NaN is itself."""
        seen = self._fields.index("overflowed")
        return repr(self[:seen]) == repr(other[:seen])


def _items(value: Any) -> Sequence[Any]:
    if isinstance(value, dict):
        value = next((value[tag] for tag in ("set", "map", "tuple", "arguments") if tag in value), None)
    if not isinstance(value, list | str):
        raise TypeMismatchError
    return value


def _all_words(values: Sequence[Any], types: Sequence[ValueType]) -> Iterator[object]:
    if len(values) != len(types):
        raise TypeMismatchError
    return chain.from_iterable(map(_words, values, types))


def _words(value: Any, own: ValueType) -> Iterator[object]:
    """The value may be of another language's type, such as a string for an array of characters."""
    kind = own.kind
    if kind in (Kind.INT, Kind.CHAR, Kind.BOOL):
        number = ord(value) if isinstance(value, str) and len(value) == 1 else value
        if not (isinstance(number, int) and own.low <= number <= own.high):
            raise TypeMismatchError
        yield +number
    elif kind is Kind.FLOAT and isinstance(value, int | float):
        yield +value
    elif kind in (Kind.OPTIONAL, Kind.NULLABLE) or (kind is Kind.LINK and value is None):
        yield int(value is not None)
        yield from () if value is None else _words(value, own.parts[0])
    elif kind in (Kind.TUPLE, Kind.OBJECT):
        yield from _all_words(_items(value), own.parts)
    elif kind is Kind.ENUM and isinstance(value, dict) and value.get("enum", "").lower() in map(str.lower, own.names):
        yield [name.lower() for name in own.names].index(value["enum"].lower())
    elif kind in (Kind.STRING, Kind.LIST, Kind.SET, Kind.MAP) and len(items := _items(value)) <= (own.size or 2**31):
        yield len(items)
        item = ValueType(Kind.CHAR, high=own.high) if kind is Kind.STRING else own.parts[0]
        numbers = list(map(ord, items)) if isinstance(items, str) else items
        is_flat = item.kind in (Kind.INT, Kind.CHAR) and set(map(type, numbers)) == {int}
        if is_flat and item.low <= min(numbers) and max(numbers) <= item.high:  # The commonest case, done quickly.
            yield from numbers
            return
        for each in items:
            yield from _all_words(_items(each), own.parts) if kind is Kind.MAP else _words(each, item)
    else:
        raise TypeMismatchError


def encoded(call: Call, signatures: Sequence[Signature | None]) -> str:
    """The values of a request. `signatures` are by function, and None for Python's."""
    calls, own = [*call.earlier, (0, call.arguments)], signatures[0]
    if own is None:
        return json.dumps([call.receiver, [arguments for _, arguments in calls]])
    words = list(_words(call.receiver or [], own.receiver)) if own.receiver else []
    for number, arguments in calls:
        if (signature := signatures[number]) is None:
            raise TypeMismatchError
        words += _all_words(arguments, signature.parameters)
    return " ".join(map(str, words))
