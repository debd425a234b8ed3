"""Making tests for a Python function, from what it does on random arguments."""

import ast
import json
import random
import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.execution.differential.arguments import arguments
from sagkit.execution.differential.signatures import parameters
from sagkit.execution.judging.judge import Judge
from sagkit.languages.faults import static_faults

_RECORDER = Path(__file__).with_name("recorder.py")
_CALLS_A_TEST, _LEAST_TESTS, _TOLERANCE = 3, 3, 1e-6


class MadeTests(NamedTuple):
    """Where there are no `tests`, `obstacle` says why."""

    tests: list[str]
    obstacle: str = ""


class CallLimits(NamedTuple):
    """Lines are counted, so that the same calls are kept on any machine. `seconds` is for one line that takes long."""

    lines: int = 20000
    seconds: float = 0.5
    characters: int = 400  # Of the result and what is printed.
    overruns: int = 6  # After this many calls that are too long, the rest are not tried.


class Outcome(NamedTuple):
    """`result` and the `arguments` after the call are Python literals."""

    result: str
    printed: str
    arguments: str


def record_calls(
    judge: Judge, code: str, name: str, calls: Sequence[Sequence[Any]], limits: CallLimits
) -> list[tuple[Sequence[Any], Outcome]]:
    """What the function `name` does in the sandbox, for each of `calls` that ends and does the same twice."""
    ended = judge.run_script(_RECORDER.read_text("utf-8"), json.dumps([code, name, calls, limits._asdict()]))
    try:
        return [(call, Outcome(*row)) for call, row in zip(calls, json.loads(ended.stdout), strict=False) if row]
    except (ValueError, TypeError):
        return []


def _test(name: str, call: Sequence[Any], outcome: Outcome) -> str:
    """Changed arguments are checked only where nothing is returned or printed, since a right answer may copy them."""
    called, result = f"{name}({', '.join(map(repr, call))})", ast.literal_eval(outcome.result)
    if outcome.printed.strip():
        return (
            "import contextlib as _contextlib, io as _io\n"
            f"with _contextlib.redirect_stdout(_io.StringIO()) as _printed:\n    _result = {called}\n"
            f"assert _printed.getvalue().split() == {outcome.printed.split()!r}"
        ) + (result is not None) * f"\nassert {_comparison('_result', result)}"
    if result is None and outcome.arguments != repr(call):
        return f"_arguments = {call!r}\n{name}(*_arguments)\nassert _arguments == {outcome.arguments}"
    return f"assert {_comparison(called, result)}"


def _comparison(called: str, result: Any) -> str:
    if isinstance(result, float):
        return f"abs({called} - {result!r}) <= {_TOLERANCE * max(1, abs(result)):.3g}"
    return f"{called} is None" if result is None else f"{called} == {result!r}"


def _function(reference: str, entry_point: str) -> ast.FunctionDef | None:
    with warnings.catch_warnings(action="ignore"):
        functions = [node for node in ast.parse(reference).body if isinstance(node, ast.FunctionDef)]
    return next((one for one in reversed(functions) if entry_point in ("", one.name)), None)


def make_tests(judge: Judge, reference: str, source: str, count: int, seed: int, entry_point: str = "") -> MadeTests:
    """Up to `count` assertions that `reference`'s last function passes, with as many different results as it gave."""
    if reference[:1] in " \t" or static_faults(reference, "python"):
        return MadeTests([], "does not parse, or uses a name that it does not define")
    if (function := _function(reference, entry_point)) is None:
        return MadeTests([], "defines no function")
    rng, taken = random.Random(f"{seed}:{reference}"), parameters(function, source)
    calls = list({repr(call): call for call in (arguments(taken, rng) for _ in range(_CALLS_A_TEST * count))}.values())
    by_result = defaultdict(list)
    for call, outcome in record_calls(judge, reference, function.name, calls, CallLimits()):
        is_silent = outcome.result == "None" and not outcome.printed.strip()
        key = outcome.arguments if is_silent and outcome.arguments != repr(call) else outcome[:2]
        by_result[key].append(_test(function.name, call, outcome))
    tests = list(filter(None, chain.from_iterable(zip_longest(*by_result.values()))))
    if len(tests) < min(_LEAST_TESTS, count):
        return MadeTests([], "fails or varies on nearly every input")
    return MadeTests(tests[:count]) if len(by_result) > 1 else MadeTests([], "gives one result for every input")
