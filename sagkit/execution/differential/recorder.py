"""The script that runs inside the sandbox to record what a function does. It imports nothing of sagkit.

Stdin has the code, the function's name, the calls and the limits. Each call runs twice, the second time in the
opposite order.
"""

import ast
import contextlib
import copy
import io
import json
import signal
import sys
from typing import Any


class _Overrun(BaseException):
    pass


def _stop(*_: object) -> None:
    raise _Overrun


def _outcome(function: Any, given: list[Any], limits: dict[str, Any]) -> list[str] | None:
    """The result, what was printed, and the arguments afterwards. None if the call fails or has no literal."""
    arguments, printed, lines = copy.deepcopy(given), io.StringIO(), iter(range(limits["lines"]))

    def count(*_: object) -> Any:
        if next(lines, None) is None:
            raise _Overrun
        return count

    try:
        with contextlib.redirect_stdout(printed):
            signal.setitimer(signal.ITIMER_VIRTUAL, limits["seconds"])
            sys.settrace(count)
            try:
                result = function(*arguments)
            finally:
                sys.settrace(None)
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        outcome = [repr(result), printed.getvalue(), repr(arguments)]
        is_plain = len(outcome[0] + outcome[1]) <= limits["characters"] and ast.literal_eval(outcome[0]) == result
        return outcome if is_plain and ast.literal_eval(outcome[2]) == arguments else None
    except (Exception, SystemExit):
        return None


def _record(code: str, name: str, calls: list[list[Any]], limits: dict[str, Any]) -> list[list[str] | None]:
    signal.signal(signal.SIGVTALRM, _stop)
    module: dict[str, Any] = {"__name__": "answer"}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, module)
    outcomes: list[list[str] | None] = [None] * len(calls)
    overruns = 0
    for at, call in enumerate(calls):
        try:
            outcomes[at] = _outcome(module[name], call, limits)
        except _Overrun:
            if (overruns := overruns + 1) == limits["overruns"]:
                break
    for at in reversed(range(len(calls))):
        if outcomes[at] and _outcome(module[name], calls[at], limits) != outcomes[at]:
            outcomes[at] = None
    return outcomes


if __name__ == "__main__":
    print(json.dumps(_record(*json.load(sys.stdin))))
