"""A row's tests: the inputs of TransCoder's test script, with the results that its reference gives in the sandbox."""

import ast
import math
from typing import Any

from sagkit.crawlers.cpp_python.functions import Pair
from sagkit.execution.differential.test_maker import CallLimits, record_calls
from sagkit.execution.judging.judge import Judge

_LIMITS = CallLimits(lines=2_500_000, seconds=20, characters=10**6, overruns=3)
_LEAST_TESTS, _LONGEST_RESULT = 8, 200
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-3, 1e-6


def _inputs(script: str) -> list[Any]:
    """The literal that the script calls `param`. A script that checks changed arguments, and no result, gives none."""
    if "filled_function_param" in script:
        return []
    try:
        for node in ast.walk(ast.parse(script)):
            match node:
                case ast.Assign(targets=[ast.Name(id="param"), *_]):
                    return list(ast.literal_eval(node.value))
    except (SyntaxError, ValueError):
        pass
    return []


def _assertion(name: str, arguments: Any, result: Any) -> str:
    call = f"{name}({', '.join(map(repr, arguments))})"
    if not isinstance(result, float):
        return f"assert {call} == {result!r}"
    tolerance = ast.literal_eval(f"{max(_RELATIVE_TOLERANCE * abs(result), _ABSOLUTE_TOLERANCE):.3g}")
    return f"assert abs({call} - {result!r}) <= {tolerance!r}"


def assertions_of(judge: Judge, pair: Pair, script: str) -> list[str]:
    """Distinct assertions, shortest first. There are none unless they are enough, and their results differ."""
    calls, results = _inputs(script), {}
    for call, outcome in record_calls(judge, pair.target, pair.name, calls, _LIMITS) if calls else ():
        result = ast.literal_eval(outcome.result)
        is_plain = isinstance(result, int | str) or (isinstance(result, float) and math.isfinite(result))
        if is_plain and len(outcome.result) <= _LONGEST_RESULT:
            results[_assertion(pair.name, call, result)] = outcome.result
    return sorted(results, key=len) if len(results) >= _LEAST_TESTS and len(set(results.values())) > 1 else []
