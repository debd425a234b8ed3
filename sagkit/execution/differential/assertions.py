"""Regression test generation for Python: a function's recorded cases, written as assertions."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from sagkit.execution.differential.calling import CallSettings
from sagkit.execution.differential.parameters import declared_types
from sagkit.execution.differential.recording import Behaviour, Case, Original, generated_inputs, record
from sagkit.execution.rows import ScoredRow
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.faults import static_faults
from sagkit.languages.outline import functions_of

# Lines are counted so that the same calls are kept on any machine. The seconds stop a single line that takes long.
_SETTINGS = CallSettings(runs=1, seconds=0.5, max_overruns=6, max_lines=20_000, for_assertions=True)
_INPUTS_PER_TEST, _MIN_TESTS, _MAX_RESULT_CHARACTERS, _TOLERANCE = 3, 3, 400, 1e-6


class GeneratedTests(NamedTuple):
    """A row's new tests. If there are none, `skip_reason` says why."""

    tests: Sequence[str] = ()
    skip_reason: str = ""


def _condition(call: str, result: object) -> str:
    if isinstance(result, float):
        return f"abs({call} - {result!r}) <= {_TOLERANCE * max(1, abs(result)):.3g}"
    return f"{call} is None" if result is None else f"{call} == {result!r}"


def _assertion(name: str, case: Case) -> tuple[str, str]:
    """A test of the case, and what it expects.

    Changed arguments are checked only where nothing is returned or printed, since a right answer may copy them.
    """
    (literal, after), words = case.outcome.literals, case.outcome.printed.split()
    call, result = f"{name}({', '.join(map(repr, case.arguments))})", ast.literal_eval(literal)
    if words:
        test = (
            "import contextlib as _contextlib, io as _io\n"
            f"with _contextlib.redirect_stdout(_io.StringIO()) as _printed:\n    _result = {call}\n"
            f"assert _printed.getvalue().split() == {words!r}"
        )
        return test if result is None else f"{test}\nassert {_condition('_result', result)}", f"{literal} {words}"
    if result is None and after != repr(case.arguments):
        return f"_arguments = {case.arguments!r}\n{name}(*_arguments)\nassert _arguments == {after}", after
    return f"assert {_condition(call, result)}", literal


def _tests_of(behaviour: Behaviour, count: int) -> GeneratedTests:
    """Tests are taken in turn from each distinct result. Larger inputs come first, as they catch more mistakes."""
    name, by_result = behaviour.original.function.name, defaultdict(list)
    for case in reversed(behaviour.cases):
        if case.outcome.literals and len(case.outcome.literals[0] + case.outcome.printed) <= _MAX_RESULT_CHARACTERS:
            test, expected = _assertion(name, case)
            by_result[expected].append(test)
    tests = list(filter(None, chain.from_iterable(zip_longest(*by_result.values()))))
    if len(tests) < min(_MIN_TESTS, count):
        return GeneratedTests(skip_reason="fails or varies on nearly every input")
    if len(by_result) < 2:
        return GeneratedTests(skip_reason="gives one result for every input")
    # Without this, a program that lacks a function called `pow` would pass on the built-in one.
    guard = f"assert {name!r} in globals()\n" if hasattr(builtins, name) else ""
    return GeneratedTests([guard + test for test in tests[:count]])


def _original(row: ScoredRow) -> Original | str:
    """The function to test, or why there is none."""
    code = row.program("".join(row.references[:1]))
    if code[:1] in " \t" or static_faults(code, "python"):
        return "does not parse, or uses a name that it does not define"
    found = [part for part in functions_of(code, "python") if not part.scopes and row.entry_point in ("", part.name)]
    if not found:
        return "defines no function"
    names, types = [parameter.name for parameter in found[-1].parameters], declared_types(row.source, found[-1].name)
    return Original(code, found[-1], tuple(zip(names, types, strict=True)) if len(names) == len(types) else ())


def generate_tests(toolchain: Toolchain, rows: Sequence[ScoredRow], count: int, seed: int) -> list[GeneratedTests]:
    """Up to `count` assertions for each row, which the last function of its reference answer passes."""
    found = list(map(_original, rows))
    originals = [original for original in found if isinstance(original, Original)]
    plan = generated_inputs(originals, _INPUTS_PER_TEST * count, seed)
    behaviours = iter(record(toolchain, originals, plan, _SETTINGS))
    return [
        GeneratedTests(skip_reason=original) if isinstance(original, str) else _tests_of(next(behaviours), count)
        for original in found
    ]
