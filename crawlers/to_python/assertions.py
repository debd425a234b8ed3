"""Test generation: the inputs of TransCoder's test scripts, with the reference's results on them."""

import ast
import math
from collections.abc import Sequence

from sagkit.crawlers.to_python.functions import Pair
from sagkit.execution.differential.calls.protocol import Arguments, Call
from sagkit.execution.differential.calls.units import CallSettings
from sagkit.execution.differential.originals import Original
from sagkit.execution.differential.recording import Case, record_calls
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.outline import FUNCTION, Part
from sagkit.languages.syntax import parse_python, python_literal

_SETTINGS = CallSettings(seconds=20, max_overruns=3, max_lines=2_500_000, max_reply=10**6, for_assertions=True)
_MIN_TESTS, _MAX_RESULT_CHARACTERS = 8, 200
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-3, 1e-6


def _inputs(script: str) -> list[Arguments]:
    """The literal that the script calls `param`. A script that checks changed arguments, and no result, gives none."""
    if "filled_function_param" in script:
        return []
    try:
        for node in ast.walk(parse_python(script)):
            match node:
                case ast.Assign(targets=[ast.Name(id="param"), *_]):
                    return list(python_literal(node.value))
    except (SyntaxError, ValueError):
        pass
    return []


def _assertion(name: str, arguments: Arguments, result: object) -> str:
    call = f"{name}({', '.join(map(repr, arguments))})"
    if not isinstance(result, float):
        return f"assert {call} == {result!r}"
    tolerance = python_literal(f"{max(_RELATIVE_TOLERANCE * abs(result), _ABSOLUTE_TOLERANCE):.3g}")
    return f"assert abs({call} - {result!r}) <= {tolerance!r}"


def _assertions(name: str, cases: Sequence[Case]) -> list[str]:
    results = {}
    for call, outcome, *_ in cases:
        result = python_literal(outcome.literals[0]) if outcome.literals else None
        is_scalar = isinstance(result, int | str) or (isinstance(result, float) and math.isfinite(result))
        if is_scalar and len(outcome.literals[0]) <= _MAX_RESULT_CHARACTERS:
            results[_assertion(name, call.arguments, result)] = outcome.literals[0]
    return sorted(results, key=len) if len(results) >= _MIN_TESTS and len(set(results.values())) > 1 else []


def assertions_of(toolchain: Toolchain, samples: Sequence[tuple[Pair, str]]) -> list[list[str]]:
    """Distinct assertions for each pair and its script, shortest first. There are none if they are few or alike."""
    originals = [Original(pair.target, Part(FUNCTION, pair.target, 1, pair.name)) for pair, _ in samples]
    calls = (list(map(Call, _inputs(script))) for _, script in samples)
    recorded = record_calls(toolchain, list(zip(originals, calls, strict=True)), _SETTINGS, twice=True)
    return [_assertions(pair.name, cases) for (pair, _), cases in zip(samples, recorded, strict=True)]
