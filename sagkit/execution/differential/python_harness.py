"""The script that calls Python functions in the sandbox. It imports nothing of sagkit.

The first line of stdin is the code, as JSON. `calling.py` describes the other lines and the replies.
"""

import contextlib
import io
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Set
from functools import reduce
from types import CodeType
from typing import Any

_MOST_PRINTED, _MOST_DEPTH, _LOADING_SECONDS, _FILE = 2**16, 20000, 3, "<answer>"


def _reply(fields: str) -> None:
    os.write(1, f"\nsagkit{fields}\n".encode())


def _overrun(*_: object) -> None:
    _reply('{"overrun": true}')
    os._exit(0)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping | Set):
        return {"unordered": [_plain(one) for one in (value.items() if isinstance(value, Mapping) else value)]}
    if isinstance(value, list | tuple | range | Iterator) or type(value).__name__ == "deque":
        return [_plain(one) for one in value]
    if isinstance(value, int | float | str | None):
        return value
    return _plain(value.tolist()) if hasattr(value, "tolist") else {"opaque": True}


def _member(owner: Any, name: str) -> Any:
    return getattr(owner() if isinstance(owner, type) else owner, name)


def _called(code: CodeType, address: str, arguments: list[Any], limit: float) -> str:
    """The module is loaded anew, so that no call sees what another left."""
    module: dict[str, Any] = {"__name__": "answer"}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, module)
    signal.setitimer(signal.ITIMER_PROF, limit)
    first, *others = address.split(".")
    with contextlib.redirect_stdout(printed := io.StringIO()):
        began = time.perf_counter()
        result = _plain(reduce(_member, others, module[first])(*arguments))
        seconds = time.perf_counter() - began
    return json.dumps({"result": result, "after": _plain(arguments), "printed": printed.getvalue(), "seconds": seconds})


def _failure(error: BaseException) -> str:
    walked = traceback.walk_tb(error.__traceback__)
    frames = [(frame.f_code, line) for frame, line in walked if frame.f_code.co_filename == _FILE]
    fields = {"error": f"{type(error).__name__}: {error}"[:200], "line": frames[-1][1] if frames else None}
    return json.dumps(fields | {"on_loading": bool(frames) and frames[0][0].co_name == "<module>"})


def _serve(source: str, *requests: str) -> None:
    code = compile(json.loads(source), _FILE, "exec")
    signal.signal(signal.SIGPROF, _overrun)
    for request in requests:
        address, _, seconds, arguments = request.split(" ", 3)
        sys.setrecursionlimit(_MOST_DEPTH)
        signal.setitimer(signal.ITIMER_PROF, _LOADING_SECONDS)
        try:
            fields = _called(code, address, json.loads(arguments), float(seconds))
        except BaseException as error:
            fields = _failure(error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        _reply(fields if len(fields) < _MOST_PRINTED else '{"error": "its output is too long"}')


if __name__ == "__main__":
    _serve(*sys.stdin.read().splitlines())
