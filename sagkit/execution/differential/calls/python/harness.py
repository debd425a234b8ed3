"""The test harness that calls Python functions inside the sandbox. It imports nothing of sagkit.

The first line of stdin is JSON: the compiled code and its `CallSettings`. `protocol.py` describes the other lines.
"""

import binascii
import contextlib
import enum
import io
import json
import marshal
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial, reduce
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

_RECURSION_LIMIT, _LOADING_SECONDS, _FILE = 20000, 3, "<answer>"
_MAX_DEPTH, _MAX_STATE_ITEMS, _MAX_COMPARING_STEPS = 40, 500, 2000
# Python neither writes nor reads longer integers. Their low bits still show whether a source wrapped around.
_MAX_BITS = 14000
# A module that is this long, or has classes made for it, is loaded once and then forked for each request.
_LONG_CODE, _SLOW_NAMES, _REPLIED = 10_000, {"dataclasses", "enum", "NamedTuple", "namedtuple"}, 77
_MISSING_TYPE = "it has no such type"
# These mean a broken program or a broken precondition, and are not behaviour to compare.
_UNDEFINED = (RecursionError, MemoryError, NameError, ImportError, AssertionError)
_hits: set[int] = set()
_operands: dict[int, float] = {}
_compared: dict[int, list[Any]] = {}
_steps = _max_steps = 0


def _reply(fields: str) -> None:
    os.write(1, f"\nsagkit{fields}\n".encode())


def _overrun(*_: object) -> None:
    _reply('{"overrun": true}')
    os._exit(0)


def _line_counter(limit: int) -> Callable[..., Any]:
    """A trace function that ends the harness after `limit` events."""
    remaining = iter(range(limit))

    def count(*_: object) -> Any:
        if next(remaining, None) is None:
            _overrun()
        return count

    return count


def _hit(branch: int) -> None:
    global _steps
    _hits.add(branch)
    _steps += 1
    if _steps > _max_steps:
        _overrun()


def _pick(branch: int, condition: object) -> bool:
    _hit(branch + (not (is_true := bool(condition))))
    return is_true


def _seen(slot: int, value: Any) -> Any:
    if _steps > _MAX_COMPARING_STEPS:
        return value
    kind = type(value)
    number = ord(value) if kind is str and len(value) == 1 else value
    if (kind is int or kind is float or number is not value) and -1e30 < number < 1e30:
        if not slot & 1:
            _operands[slot] = number
        elif (left := _operands.pop(slot - 1, None)) is not None:
            gap = left - number
            known = _compared.get(slot) or _compared.setdefault(slot, [slot // 2, 0, left, number])
            known[1] |= (9 if gap == -1 else 1) if gap < 0 else (20 if gap == 1 else 4) if gap else 2
            if gap and (known[2] == known[3] or abs(gap) < abs(known[2] - known[3])):
                known[2:] = left, number
    return value


def _fields(value: object) -> dict[str, Any]:
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ()), *getattr(value, "_fields", ())]
    # A private name has its class's name before it.
    return {name.rpartition("__")[2]: getattr(value, name, None) for name in names if not name.endswith("__")}


def _as_json(value: Any, room: Iterator[object], above: tuple[int, ...] = ()) -> Any:
    """The value in the form that every language's harness gives. Each value within it uses up one item of `room`."""
    if next(room, None) is None:
        raise MemoryError("its output is too long")
    if isinstance(value, enum.Enum):
        return {"enum": value.name, "type": type(value).__name__, "value": _as_json(value.value, room)}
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
    inner = partial(_as_json, room=room, above=(*above, id(value)))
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


def _named(name: str, *owners: Any) -> Any:
    """What one of the `owners`, or a class or a module in one, has under this name in any naming style."""
    wanted, spaces = (
        name.replace("::", ".").rpartition(".")[2].replace("_", "").lower(),
        [dict(vars(owner)) for owner in owners],
    )
    spaces += [vars(value) for space in spaces for value in space.values() if isinstance(value, type | ModuleType)]
    return next((key for space in spaces for own, key in space.items() if own.replace("_", "").lower() == wanted), None)


def _maker(name: str, module: ModuleType) -> Any:
    """A class, or for `Class.factory` its static method."""
    owner, _, last = name.rpartition(".")
    if not (owner and last[:1].islower() and isinstance(kind := _named(owner, module), type)):
        return _named(name, module)
    return found.__get__(None, kind) if hasattr(found := _named(last, kind), "__get__") else found


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _decoded(value: Any, module: ModuleType) -> Any:
    if not isinstance(value, dict):
        return [_decoded(item, module) for item in value] if isinstance(value, list) else value
    if "enum" in value:
        kind = _named(value["type"], module)
        found = getattr(kind, value["enum"], None)
        found = _named(value["enum"], kind if isinstance(kind, type) else module) if found is None else found
    elif "new" in value:
        maker = _maker(value["new"], module)
        found = maker(*_arguments(maker, value["arguments"], module)) if callable(maker) else None
    elif "map" in value:
        found = {_hashable(key): item for key, item in _decoded(value["map"], module)}
    else:
        found = (
            set(map(_hashable, _decoded(value["set"], module)))
            if "set" in value
            else tuple(_decoded(value["tuple"], module))
        )
    if found is None:
        raise LookupError(_MISSING_TYPE)
    return found


def _state(module: ModuleType, receiver: object) -> dict[str, Any]:
    """The globals, and the fields of the module's classes and of the receiver. Very large ones are left out."""
    classes = [
        value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__
    ]
    state = {}
    for owner in (module, *(kind for kind in classes if not issubclass(kind, enum.Enum)), receiver):
        for name, value in _fields(owner).items():
            if not (callable(value) or isinstance(value, ModuleType | property | classmethod)):
                with contextlib.suppress(MemoryError):
                    state[name] = _as_json(value, iter(range(_MAX_STATE_ITEMS)), (0,))
    return state


def _load(code: CodeType, path: str = "", **names: object) -> ModuleType:
    global _steps, _max_steps
    signal.setitimer(signal.ITIMER_PROF, _LOADING_SECONDS)
    _steps, _max_steps, name = 0, sys.maxsize, path.removesuffix(".py").replace("/", ".") or "answer"
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(names, __package__=name.rpartition(".")[0], __hit__=_hit, __pick__=_pick, __seen__=_seen)
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, vars(module))
    return module


def _access(instance: object, name: str, *value: object) -> object:
    """A field or a property, in place of a getter or a setter."""
    if not value:
        return getattr(instance, name)
    setattr(instance, name, *value)
    return None


def _bound(module: ModuleType, address: str, made: list[Any], given: Any, count: int) -> Any:
    """The function at `address`, for `count` arguments. The first method that needs an instance puts one in `made`."""
    *owners, name = address.removesuffix(".__init__").split(".")
    owner: Any = reduce(getattr, owners, module)
    if name.startswith("__") and not name.endswith("__") and owners:
        name = f"_{owners[-1].lstrip('_')}{name}"
    member = vars(owner).get(name)
    if not owners or isinstance(member, staticmethod | classmethod | type):
        return getattr(owner, name)
    code = getattr(member, "__code__", None)
    # A function in a class may lack `self`, and an operator may be given it as its first argument.
    if (
        code
        and (code.co_varnames[:1] != ("self",) or (not given and code.co_argcount == count and name[-2:] == "__"))
        and not hasattr(member, "__wrapped__")
    ):
        return member
    if not made:
        is_constructed = not given or ("new" in given and "." not in given["new"])
        arguments = _arguments(owner, given["arguments"], module) if given and is_constructed else ()
        made.append(owner(*arguments) if is_constructed else _decoded(given, module))
    return getattr(made[0], name) if callable(member) else partial(_access, made[0], name)


def _as_annotated(value: Any, annotation: str) -> Any:
    """Python has several types for some of the others' values, and the translation may say which it takes."""
    if "Decimal" in annotation and type(value) in (int, float):
        return __import__("decimal").Decimal(repr(value))
    if "Decimal" in annotation and isinstance(value, list):
        return [_as_annotated(item, annotation) for item in value]
    if "byte" in annotation and (isinstance(value, list) or (isinstance(value, str) and "str" not in annotation)):
        return bytearray(ord(item) if isinstance(item, str) else item & 255 for item in value)
    return chr(value) if annotation in ("str", str(str)) and type(value) is int and 0 <= value < 256 else value


def _arguments(function: Any, given: list[Any], module: ModuleType) -> list[Any]:
    arguments, inner = (
        _decoded(given, module),
        vars(function).get("__init__") if isinstance(function, type) else function,
    )
    names = [
        name for name in getattr(getattr(inner, "__code__", None), "co_varnames", ()) if name not in ("self", "cls")
    ]
    for at, name in enumerate(names[: len(arguments)]):
        arguments[at] = _as_annotated(arguments[at], str(getattr(inner, "__annotations__", {}).get(name)))
    return list(arguments)


def _call(module: ModuleType, request: str, settings: SimpleNamespace) -> dict[str, Any]:
    global _steps, _max_steps
    _, max_steps, seconds, count, rest = request.split(" ", 4)
    *addresses, values = rest.split(" ", int(count))
    (receiver, calls), made, reply, most = json.loads(values), list[Any](), dict[str, Any](), 0
    signal.setitimer(signal.ITIMER_PROF, float(seconds))
    for number, (address, given) in enumerate(zip(addresses, calls, strict=True), 1):
        _steps, _max_steps = 0, int(max_steps)
        function = _bound(module, address, made, receiver, len(given))
        arguments, is_last = _arguments(function, given, module), number == len(calls)
        before = _state(module, made[0] if made else None) if is_last and not settings.for_assertions else None
        most, _steps = max(most, _steps), 0
        _hits.clear()
        _compared.clear()
        with contextlib.redirect_stdout(printed := io.StringIO()):
            sys.settrace(_line_counter(settings.max_lines) if settings.max_lines else None)
            try:
                result = function(*arguments)
                sys.settrace(None)
                reply = {"result": _as_json(result, iter(range(settings.max_reply)))}
            except Exception as error:
                if not is_last or settings.for_assertions or isinstance(error, _UNDEFINED):
                    raise
                reply = _failure(error, "thrown")
            finally:
                sys.settrace(None)
        most = max(most, _steps)
    if before is None:
        reply["literals"] = settings.literals(result, arguments)
    else:
        state = _state(module, made[0] if made else None)
        reply["changes"] = {name: value for name, value in state.items() if repr(before.get(name)) != repr(value)}
    # A number cannot change, whatever type it was given as.
    arguments = [old if isinstance(old, int | float) else new for old, new in zip(given, arguments, strict=True)]
    reply |= {"after": _as_json(arguments, iter(range(settings.max_reply))), "printed": printed.getvalue()}
    return reply | {"steps": most, "hits": sorted(_hits), "compared": list(_compared.values())}


def _failure(error: BaseException, key: str = "error") -> dict[str, Any]:
    frames, trace = [], error.__traceback__
    while trace:
        frames += [trace] if trace.tb_frame.f_code.co_filename == _FILE else []
        trace = trace.tb_next
    is_loading = bool(frames) and frames[0].tb_frame.f_code.co_name == "<module>"
    line = frames[-1].tb_lineno if frames else None
    return {key: f"{type(error).__name__}: {error}"[:200], "line": line, "on_loading": is_loading}


def _answer(code: CodeType, request: str, settings: SimpleNamespace) -> dict[str, Any]:
    for name in () if settings.loaded else settings.siblings:
        sys.modules.pop(name, None)
    # Loading again hides what another call left.
    outcome = _call(settings.loaded or _load(code, settings.path), request, settings)
    if not settings.for_assertions:
        return outcome
    # Assertions will share one module, so a call must also give the same after the earlier ones.
    settings.shared = settings.shared or _load(code)
    if repr(_call(settings.shared, request, settings)) != repr(outcome):
        return {"error": "its result varies"}
    untraced = SimpleNamespace(**vars(settings) | {"max_lines": 0})
    return dict(settings.in_any_order(outcome, [_call(load(), request, untraced) for load in settings.loaders]))


def _handle(code: CodeType, request: str, settings: SimpleNamespace) -> None:
    if not settings.for_assertions:
        sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        reply = json.dumps(_answer(code, request, settings))
    except BaseException as error:
        reply = json.dumps(_failure(error))
    signal.setitimer(signal.ITIMER_PROF, 0)
    _reply(reply if len(reply) < settings.max_reply else '{"error": "its output is too long"}')


def _serve(header: str, *requests: str) -> None:
    settings = SimpleNamespace(**json.loads(header), shared=None, loaded=None, siblings=[])
    code = marshal.loads(binascii.a2b_base64(settings.code))
    for path, text in settings.modules:
        os.makedirs(os.path.dirname(file := f"tree/{path}"), exist_ok=True)  # noqa: PTH103, PTH120
        with open(file, "w", encoding="utf-8") as opened:  # noqa: PTH123
            opened.write(text)
        settings.siblings.append(path.removesuffix(".py").replace("/", "."))
    sys.path[:0], sys.dont_write_bytecode = ["tree"] * bool(settings.modules), False
    if settings.for_assertions:  # They will be run under the default recursion limit.
        exec(settings.stability, stability := dict[str, Any]())
        settings.literals, settings.in_any_order = stability["literals"], stability["in_any_order"]
        settings.loaders = stability["reordering_loaders"](settings.source, _FILE, _load) * settings.any_set_order
    signal.signal(signal.SIGPROF, _overrun)
    is_slow = settings.modules or len(settings.code) > _LONG_CODE or _SLOW_NAMES & set(code.co_names)
    if is_slow and not settings.for_assertions:
        with contextlib.suppress(BaseException):  # Each request then meets the error itself.
            settings.loaded = _load(code, settings.path)
        signal.setitimer(signal.ITIMER_PROF, 0)
    for request in requests:
        if not settings.loaded:
            _handle(code, request, settings)
        elif not os.fork():
            _handle(code, request, settings)
            os._exit(_REPLIED)
        elif os.waitstatus_to_exitcode(os.wait()[1]) != _REPLIED:
            break


if __name__ == "__main__":
    _serve(*sys.stdin.read().splitlines())
    os._exit(0)  # The interpreter's clean-up would take longer than most functions' calls.
