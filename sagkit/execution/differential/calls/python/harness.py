"""The test harness that calls Python functions inside the sandbox. It imports only its two neighbours.

The first line of stdin is JSON: the compiled code and its `CallSettings`. `protocol.py` describes the other lines.
"""

import binascii
import contextlib
import io
import json
import marshal
import opcode
import os
import signal
import sys
from collections.abc import Callable, Iterator
from functools import partial, reduce
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from sagkit.execution.differential.calls.python.conversion import (
    arguments_for,
    as_json,
    construct,
    decoded,
    sharing,
    state_of,
    unowned,
)

_RECURSION_LIMIT, _LOADING_SECONDS, _FILE = 20000, 3, "<answer>"
_MAX_COMPARING_STEPS = 2000
# A module that is this long, or has classes made for it, is loaded once and then forked for each request.
_LONG_CODE, _SLOW_NAMES, _REPLIED = 10_000, {"dataclasses", "enum", "NamedTuple", "namedtuple"}, 77
EARLIER = "an earlier call fails"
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
        made.append(
            construct(owner, given["arguments"] if given else [], module) if is_constructed else decoded(given, module)
        )
    return getattr(made[0], name) if callable(member) else partial(_access, made[0], name)


def _call(module: ModuleType, request: str, settings: SimpleNamespace) -> dict[str, Any]:
    global _steps, _max_steps
    _, max_steps, seconds, count, rest = request.split(" ", 4)
    *addresses, values = rest.split(" ", int(count))
    (receiver, calls), made, reply, most = json.loads(values), list[Any](), dict[str, Any](), 0
    signal.setitimer(signal.ITIMER_PROF, float(seconds))
    for number, (address, given) in enumerate(zip(addresses, calls, strict=True), 1):
        _steps, _max_steps = 0, int(max_steps)
        function = _bound(module, address, made, receiver, len(given))
        arguments, is_last = arguments_for(function, given, module), number == len(calls)
        before = state_of(module, made[0] if made else None) if is_last and not settings.for_assertions else None
        most, _steps = max(most, _steps), 0
        _hits.clear()
        _compared.clear()
        with contextlib.redirect_stdout(printed := io.StringIO()):
            sys.settrace(_line_counter(settings.max_lines) if settings.max_lines else None)
            try:
                result = function(*arguments)
                sys.settrace(None)
                reply = {
                    "result": as_json(result, iter(range(settings.max_reply))),
                    "is_lazy": isinstance(result, Iterator),
                }
                reply["sharing"] = 0 if settings.for_assertions else sharing(result, [*arguments, *made], made)
            except Exception as error:
                if not is_last and not isinstance(error, AssertionError):
                    raise RuntimeError(f"{EARLIER}: {type(error).__name__}: {error}") from None
                if not is_last or settings.for_assertions or _is_undefined(error):
                    raise
                reply = _failure(error, "thrown")
            finally:
                sys.settrace(None)
        most = max(most, _steps)
    if before is None:
        reply["literals"] = settings.literals(result, arguments)
    else:
        state = state_of(module, made[0] if made else None)
        reply["changes"] = {name: value for name, value in state.items() if repr(before.get(name)) != repr(value)}
        reply["unowned"] = unowned(reply["changes"], made[0]) if made else []
    # A number cannot change, whatever type it was given as.
    arguments = [old if isinstance(old, int | float) else new for old, new in zip(given, arguments, strict=True)]
    reply |= {"after": as_json(arguments, iter(range(settings.max_reply))), "printed": printed.getvalue()}
    return reply | {"steps": most, "hits": sorted(_hits), "compared": list(_compared.values())}


def _is_undefined(error: Exception) -> bool:
    """An error of types counts as behaviour only if a `raise` statement made it."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    is_raised = trace and trace.tb_frame.f_code.co_code[trace.tb_lasti] == opcode.opmap["RAISE_VARARGS"]
    return isinstance(error, _UNDEFINED) or (isinstance(error, TypeError | AttributeError) and not is_raised)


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
    outcome = _call(settings.loaded or _load(code, settings.path, __siblings__=settings.siblings), request, settings)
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
        from sagkit.execution.differential.calls.python.stability import in_any_order, literals, reordering_loaders

        settings.literals, settings.in_any_order = literals, in_any_order
        settings.loaders = reordering_loaders(settings.source, _FILE, _load) * settings.any_set_order
    signal.signal(signal.SIGPROF, _overrun)
    is_slow = settings.modules or len(settings.code) > _LONG_CODE or _SLOW_NAMES & set(code.co_names)
    if is_slow and not settings.for_assertions:
        with contextlib.suppress(BaseException):  # Each request then meets the error itself.
            settings.loaded = _load(code, settings.path, __siblings__=settings.siblings)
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
