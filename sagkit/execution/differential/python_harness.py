"""The test harness that calls Python functions inside the sandbox. It imports nothing of sagkit.

The first line of stdin is JSON: the code and its `CallSettings`. `calling.py` describes the requests and the replies.
"""

import ast
import contextlib
import io
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Set
from functools import reduce
from types import CodeType, SimpleNamespace
from typing import Any

_RECURSION_LIMIT, _LOADING_SECONDS, _FILE = 20000, 3, "<answer>"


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


def _as_json(value: Any) -> Any:
    """The value in the form that every language's harness gives."""
    if isinstance(value, Mapping | Set):
        return {"unordered": [_as_json(item) for item in (value.items() if isinstance(value, Mapping) else value)]}
    if isinstance(value, list | tuple | range | Iterator) or type(value).__name__ == "deque":
        return [_as_json(item) for item in value]
    if isinstance(value, int | float | str | None):
        return value
    return _as_json(value.tolist()) if hasattr(value, "tolist") else {"opaque": True}


def _literals(*values: object) -> list[str]:
    """Each value as Python source, or nothing unless all can be read back."""
    with contextlib.suppress(Exception):
        if tuple(map(ast.literal_eval, texts := list(map(repr, values)))) == values:
            return texts
    return []


def _member(owner: Any, name: str) -> Any:
    return getattr(owner() if isinstance(owner, type) else owner, name)


def _load(code: CodeType) -> dict[str, Any]:
    signal.setitimer(signal.ITIMER_PROF, _LOADING_SECONDS)
    module: dict[str, Any] = {"__name__": "answer"}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, module)
    return module


def _call(module: dict[str, Any], request: str, settings: SimpleNamespace) -> dict[str, object]:
    address, _, seconds, encoded = request.split(" ", 3)
    arguments, (first, *others) = json.loads(encoded), address.split(".")
    signal.setitimer(signal.ITIMER_PROF, float(seconds))
    with contextlib.redirect_stdout(printed := io.StringIO()):
        began, function = time.perf_counter(), reduce(_member, others, module[first])
        sys.settrace(_line_counter(settings.max_lines) if settings.max_lines else None)
        try:
            result = function(*arguments)
        finally:
            sys.settrace(None)
        reply = {"result": _as_json(result), "seconds": time.perf_counter() - began}
    if settings.for_assertions:
        reply["literals"] = _literals(result, arguments)
    return reply | {"after": _as_json(arguments), "printed": printed.getvalue()}


def _failure(error: BaseException) -> str:
    walked = traceback.walk_tb(error.__traceback__)
    frames = [(frame.f_code, line) for frame, line in walked if frame.f_code.co_filename == _FILE]
    fields = {"error": f"{type(error).__name__}: {error}"[:200], "line": frames[-1][1] if frames else None}
    return json.dumps(fields | {"on_loading": bool(frames) and frames[0][0].co_name == "<module>"})


def _serve(header: str, *requests: str) -> None:
    source, fields = json.loads(header)
    code, settings, shared = compile(source, _FILE, "exec"), SimpleNamespace(**fields), None
    signal.signal(signal.SIGPROF, _overrun)
    for request in requests:
        if not settings.for_assertions:  # Assertions will be run under the default limit.
            sys.setrecursionlimit(_RECURSION_LIMIT)
        try:
            outcome = _call(_load(code), request, settings)  # Reloading keeps a call from seeing what another left.
            # Assertions will share one module, so a call must also give the same after the earlier ones.
            if settings.for_assertions:
                again = _call(shared := shared or _load(code), request, settings)
                if repr(again | {"seconds": 0}) != repr(outcome | {"seconds": 0}):
                    outcome = {"error": "its result varies"}
            reply = json.dumps(outcome)
        except BaseException as error:
            reply = _failure(error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        _reply(reply if len(reply) < settings.max_reply else '{"error": "its output is too long"}')


if __name__ == "__main__":
    _serve(*sys.stdin.read().splitlines())
    os._exit(0)  # The interpreter's clean-up would take longer than most functions' calls.
