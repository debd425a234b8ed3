"""Converting between Python's values and the protocol's. The sandbox runs this, so it imports nothing of sagkit."""

import contextlib
import enum
import importlib
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import partial
from itertools import chain
from types import ModuleType
from typing import Any

_MAX_DEPTH, _MAX_STATE_ITEMS, _VARARGS = 40, 500, 4
# Python neither writes nor reads longer integers. Their low bits still show whether a source wrapped around.
_MAX_BITS = 14000
MISSING_TYPE = "it has no such type"


def _fields(value: object) -> dict[str, Any]:
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ()), *getattr(value, "_fields", ())]
    # A private name has its class's name before it.
    return {name.rpartition("__")[2]: getattr(value, name, None) for name in names if not name.endswith("__")}


def as_json(value: Any, room: Iterator[object], above: tuple[int, ...] = ()) -> Any:
    """The value in the form that every language's harness gives. Each value within it uses up one item of `room`."""
    if next(room, None) is None:
        raise MemoryError("its output is too long")
    if isinstance(value, enum.Enum):
        return {"enum": value.name, "type": type(value).__name__, "value": as_json(value.value, room)}
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        return value % (1 << _MAX_BITS) + (1 << _MAX_BITS)
    if value is None or isinstance(value, int | float | str):
        return value
    if type(value).__name__ in ("Decimal", "Fraction"):
        return int(value) if 2**53 < abs(float(value)) < 1e300 else float(value)
    if type(value).__name__ in ("date", "datetime", "time", "UUID"):
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    if isinstance(value, bytes | bytearray):
        return {"bytes": list(value)}
    if id(value) in above or len(above) > _MAX_DEPTH or callable(value):
        return {"opaque": True}
    inner = partial(as_json, room=room, above=(*above, id(value)))
    if isinstance(value, Mapping):
        return {"map": [[inner(key), inner(item)] for key, item in value.items()]}
    if isinstance(value, Set):
        return {"set": list(map(inner, value))}
    # Reading an iterator uses it up, so only a result is read.
    is_listed = isinstance(value, list | tuple | range) or (isinstance(value, Iterator) and not above)
    if is_listed or type(value).__name__ in ("deque", "dict_values"):
        return list(map(inner, value))
    if hasattr(value, "tolist"):
        return inner(value.tolist())
    fields = _fields(value)
    is_open = fields or hasattr(value, "__dict__")
    return {"object": {name: inner(field) for name, field in fields.items()}} if is_open else {"opaque": True}


def _named(name: str, owner: Any) -> Any:
    """What the `owner`, or a class or a module in it, has under this name in any naming style."""
    wanted, spaces = name.replace("::", ".").rpartition(".")[2].replace("_", "").lower(), [dict(vars(owner))]
    spaces += [dict(vars(value)) for value in spaces[0].values() if isinstance(value, type | ModuleType)]
    found = (value for space in spaces for own, value in space.items() if own.replace("_", "").lower() == wanted)
    # A module need not import the types of its arguments.
    siblings = (_named(name, importlib.import_module(own)) for own in spaces[0].get("__siblings__", ()))
    return next(
        (value for value in chain(found, siblings) if value is not None and not isinstance(value, ModuleType)), None
    )


def construct(maker: Any, given: list[Any], module: ModuleType) -> Any:
    """A struct's fields are set one by one if its class takes none."""
    arguments, code = arguments_for(maker, given, module), getattr(getattr(maker, "__init__", None), "__code__", None)
    if not (isinstance(maker, type) and code) or code.co_flags & _VARARGS or len(arguments) < code.co_argcount:
        return maker(*arguments)
    if code.co_argcount > 1:
        raise LookupError(MISSING_TYPE)
    if len(names := _fields(instance := maker())) != len(arguments):
        raise LookupError(MISSING_TYPE)
    vars(instance).update(zip(names, arguments, strict=True))
    return instance


def _maker(name: str, module: ModuleType) -> Any:
    """A class, or for `Class.factory` its static method."""
    owner, _, last = name.rpartition(".")
    if not (owner and last[:1].islower() and isinstance(kind := _named(owner, module), type)):
        return _named(name, module)
    return found.__get__(None, kind) if hasattr(found := _named(last, kind), "__get__") else found


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def decoded(value: Any, module: ModuleType) -> Any:
    if not isinstance(value, dict):
        return [decoded(item, module) for item in value] if isinstance(value, list) else value
    if "enum" in value:
        kind = _named(value["type"], module)
        found = getattr(kind, value["enum"], None)
        found = _named(value["enum"], kind if isinstance(kind, type) else module) if found is None else found
    elif "new" in value:
        maker = _maker(value["new"], module)
        found = construct(maker, value["arguments"], module) if callable(maker) else None
    elif "map" in value:
        found = {_hashable(key): item for key, item in decoded(value["map"], module)}
    else:
        found = (
            set(map(_hashable, decoded(value["set"], module)))
            if "set" in value
            else tuple(decoded(value["tuple"], module))
        )
    if found is None:
        raise LookupError(MISSING_TYPE)
    return found


def _is_mutable(value: Any) -> bool:
    if isinstance(value, enum.Enum | tuple | type) or getattr(
        getattr(value, "__dataclass_params__", 0), "frozen", False
    ):
        return False
    return isinstance(value, list | dict | set | bytearray) or (
        type(value).__module__ != "builtins" and bool(_fields(value))
    )


def _defaults(instance: object) -> tuple[Any, ...]:
    return getattr(type(instance).__init__, "__defaults__", None) or ()


def unowned(names: Iterable[str], receiver: object) -> list[str]:
    """Those variables that are not the receiver's alone: its class's, or a default that its constructor kept."""
    own, defaults = _fields(receiver), set(map(id, filter(_is_mutable, _defaults(receiver))))
    return [name for name in names if name not in own or id(own[name]) in defaults]


def sharing(result: Any, given: list[Any], receivers: list[Any]) -> int:
    """The `Outcome.sharing` of a call."""
    rows = list(map(id, filter(_is_mutable, result if isinstance(result, list) else ())))
    if len(set(rows)) < len(rows):
        return 2
    kept = (value for owner in (*receivers, result) if _is_mutable(owner) for value in _fields(owner).values())
    defaults = _defaults(result) if _is_mutable(result) else ()
    every = list(map(id, filter(_is_mutable, [result, *given, *kept, *defaults])))
    return int(len(set(every)) < len(every))


def state_of(module: ModuleType, receiver: object) -> dict[str, Any]:
    """The globals, and the fields of the module's classes and of the receiver. Very large ones are left out."""
    classes = [
        value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__
    ]
    state = {}
    for owner in (module, *(kind for kind in classes if not issubclass(kind, enum.Enum)), receiver):
        for name, value in _fields(owner).items():
            if not (callable(value) or isinstance(value, ModuleType | property | classmethod)):
                with contextlib.suppress(MemoryError):
                    state[name] = as_json(value, iter(range(_MAX_STATE_ITEMS)), (0,))
    return state


def _as_annotated(value: Any, annotation: str) -> Any:
    """Python has several types for some of the others' values, and the translation may say which it takes."""
    if "Decimal" in annotation and type(value) in (int, float):
        return __import__("decimal").Decimal(repr(value))
    if "Decimal" in annotation and isinstance(value, list):
        return [_as_annotated(item, annotation) for item in value]
    if "byte" in annotation and (isinstance(value, list) or (isinstance(value, str) and "str" not in annotation)):
        return bytearray(ord(item) if isinstance(item, str) else item & 255 for item in value)
    return chr(value) if annotation in ("str", str(str)) and type(value) is int and 0 <= value < 256 else value


def arguments_for(function: Any, given: list[Any], module: ModuleType) -> list[Any]:
    arguments, inner = (
        decoded(given, module),
        vars(function).get("__init__") if isinstance(function, type) else function,
    )
    names = [
        name for name in getattr(getattr(inner, "__code__", None), "co_varnames", ()) if name not in ("self", "cls")
    ]
    for at, name in enumerate(names[: len(arguments)]):
        arguments[at] = _as_annotated(arguments[at], str(getattr(inner, "__annotations__", {}).get(name)))
    return list(arguments)
