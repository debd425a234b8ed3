"""Regression test generation for Python: a function's recorded cases, written as assertions."""

import builtins
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.protocol import Call
from sagkit.execution.differential.calls.units import CallSettings
from sagkit.execution.differential.calls.value_types import to_python
from sagkit.execution.differential.calls.values import shown
from sagkit.execution.differential.inputs.edge_cases import is_specified
from sagkit.execution.differential.inputs.generator import InputGenerator, sample
from sagkit.execution.differential.inputs.parameters import declared_types
from sagkit.execution.differential.originals import Original, constants_in_reach, python_signature
from sagkit.execution.differential.purity import reads_surroundings
from sagkit.execution.differential.recording import Case, record_calls
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.judging.tests import Tests
from sagkit.execution.rows import ScoredRow
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.faults import static_faults
from sagkit.languages.outline import Part, callees, functions_of
from sagkit.languages.syntax import python_literal

# Lines are counted so that the same calls are kept on any machine. The seconds stop a single line that takes long.
_SETTINGS = CallSettings(seconds=0.5, max_overruns=6, max_lines=20_000, for_assertions=True, any_set_order=True)
_INPUTS_PER_TEST, _MIN_TESTS, _MAX_RESULT_CHARACTERS, _TOLERANCE = 3, 3, 400, 1e-6
_FAILS = "fails or varies on nearly every input"
# The types that are tried in turn for parameters with no annotation: the first one's, and then any for the others.
_GUESSES = (("str", ""), ("str", "str"), ("list[int]", ""), ("list[str]", "str"), ("dict[str, int]", "str"))
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+(e[+-][0-9]+)?")
# Text that holds an object's address, or a decimal's last digits.
_UNSTABLE_TEXT = re.compile(r" at 0x[0-9a-f]+|[0-9]\.[0-9]{10}")
CAPTURE = """import contextlib as _contextlib, io as _io
with _contextlib.redirect_stdout(_io.StringIO()) as _printed:
    _result = """
_CLOSE = f"""def _close(got, wanted):
    if isinstance(wanted, (float, complex)):
        return abs(got - wanted) <= {_TOLERANCE} * max(1, abs(wanted))
    if isinstance(wanted, dict):
        return got.keys() == wanted.keys() and all(_close(got[key], wanted[key]) for key in wanted)
    if isinstance(wanted, (list, tuple)):
        return isinstance(got, type(wanted)) and len(got) == len(wanted) and all(map(_close, got, wanted))
    return got == wanted
"""


class GeneratedTests(NamedTuple):
    """A row's new tests. If there are none, `skip_reason` says why."""

    tests: Sequence[str] = ()
    skip_reason: str = ""


def _leaves(value: object, is_key: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each number or text within `value`, and whether it is part of a set's item or a dictionary's key."""
    if isinstance(value, dict):
        yield from chain(_leaves(set(value)), _leaves(list(value.values())))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _leaves(item, is_key or isinstance(value, set))
    else:
        yield value, is_key


def _is_inexact(value: object) -> bool:
    return isinstance(value, float | complex)


def value_check(got: str, expected: Any, is_unordered: bool = False) -> str | None:
    """Code that asserts the value of the expression `got`, or None if the value is known to be unstable."""
    leaves = list(_leaves(expected))
    has_unstable_text = any(isinstance(leaf, str) and _UNSTABLE_TEXT.search(leaf) for leaf, _ in leaves)
    if has_unstable_text or any(is_key and _is_inexact(leaf) and leaf.real % 1 for leaf, is_key in leaves):
        return None
    if is_unordered:
        got, expected = f"sorted({got})", sorted(expected)
    if _is_inexact(expected):
        return f"assert abs({got} - {expected!r}) <= {_TOLERANCE * max(1, abs(expected)):.3g}"
    if any(_is_inexact(leaf) for leaf, _ in leaves):
        return f"{_CLOSE}assert _close({got}, {expected!r})"
    return f"assert {got} is None" if expected is None else f"assert {got} == {expected!r}"


def _printed_check(words: Sequence[str]) -> str | None:
    decimals = [at for at, word in enumerate(words) if _DECIMAL.fullmatch(word)]
    got = "_printed.getvalue().split()"
    if decimals:
        got = f"[float(word) if at in {decimals} else word for at, word in enumerate({got})]"
    return value_check(got, [float(word) if at in decimals else word for at, word in enumerate(words)])


def _callee(function: Part, call: Call) -> str:
    """How a test names the function. A method is called on a new object."""
    if not call.receiver:
        return function.full_name
    return f"{function.scopes[0].name}({shown(call.receiver['arguments'])[1:-1]}).{function.name}"


def _assertion(name: str, case: Case) -> tuple[str | None, str]:
    """A test of the case if it has a fair one, and what it expects.

    Changed arguments are checked only where nothing is returned or printed, since a right answer may copy them.
    """
    (literal, after), words = case.outcome.literals, case.outcome.printed.split()
    arguments, result = shown(case.call.arguments), python_literal(literal)
    call = f"{name}({arguments[1:-1]})"
    lines: list[str | None]
    if words:
        lines = [CAPTURE + call, _printed_check(words)]
        lines += [] if result is None else [value_check("_result", result, case.outcome.is_unordered)]
    elif result is None and python_literal(after) != to_python(case.call.arguments):
        lines = [f"_arguments = {arguments}\n{name}(*_arguments)", value_check("_arguments", python_literal(after))]
        literal = after
    else:
        lines = [value_check(call, result, case.outcome.is_unordered)]
    return None if None in lines else "\n".join(filter(None, lines)), f"{literal} {words}"


def name_guard(name: str) -> str:
    """A test's first line, without which a program that lacks a function called `pow` would pass on the built-in."""
    return f"assert {name!r} in globals()\n" if hasattr(builtins, name) else ""


def _tests_of(function: Part, cases: Sequence[Case], count: int, is_agreed: Callable[[str], bool]) -> GeneratedTests:
    """Tests are taken in turn from each distinct result. Larger inputs come first, as they catch more mistakes."""
    by_result = defaultdict(list)
    guard, has_disagreed = name_guard(function.full_name), False
    for case in reversed(cases):
        if case.outcome.literals and len(case.outcome.literals[0] + case.outcome.printed) <= _MAX_RESULT_CHARACTERS:
            test, expected = _assertion(_callee(function, case.call), case)
            if test and is_agreed(guard + test):
                by_result[expected].append(guard + test)
            elif test:
                has_disagreed = True
    tests = list(filter(None, chain.from_iterable(zip_longest(*by_result.values()))))
    if has_disagreed and (len(tests) < min(_MIN_TESTS, count) or len(by_result) < 2):
        return GeneratedTests(skip_reason="disagrees with another reference on nearly every input")
    if len(tests) < min(_MIN_TESTS, count):
        return GeneratedTests(skip_reason=_FAILS)
    if len(by_result) < 2:
        return GeneratedTests(skip_reason="gives one result for every input")
    return GeneratedTests(tests[:count])


def _main_function(functions: Sequence[Part], source: str) -> Part:
    """The function that the source shows a call or definition of, or else one that no other calls, or else the last.

    A function with no parameters cannot be given inputs, and is often only a demonstration.
    """
    helpers = {callee for function in functions if function.parameters for callee in callees(function, functions)}

    def rank(function: Part) -> tuple[bool, ...]:
        name = re.escape(function.name)
        is_shown, is_mentioned = re.search(rf"\b{name}\(|`{name}`", source), re.search(rf"\b{name}\b", source)
        return bool(function.parameters), bool(is_shown), function not in helpers, bool(is_mentioned)

    return max(reversed(functions), key=rank)


def _original(row: ScoredRow) -> Original | str:
    """The function to test, or why there is none."""
    if not row.references:
        return "is missing"
    code = row.program(row.references[0])
    if code[:1] in " \t" or static_faults(code, "python"):
        return "does not parse, or uses a name that it does not define"
    if reads_surroundings(code):
        return "uses the clock, random numbers or its environment"
    named = [part for part in functions_of(code, "python") if row.entry_point in ("", part.name)]
    methods = [part for part in named if row.entry_point and len(part.scopes) == 1 and not part.name.startswith("__")]
    found = [part for part in named if not part.scopes] or methods
    if not found:
        return "defines no function"
    function = _main_function(found, row.source)
    names, types = [parameter.name for parameter in function.parameters], declared_types(row.source, function.name)
    hints = tuple(zip(names, types, strict=True)) if len(names) == len(types) else ()
    return Original(code, function, hints, keeps_defaults=True)


def _guessed(original: Original, first: str, others: str) -> Original | None:
    """The function with these types for its parameters that have none, or None if that is no new guess."""
    untyped = [own.name for own in original.function.parameters if own.name in original.names and not own.type]
    if original.type_hints or not untyped or (first == others and len(untyped) == 1):
        return None
    return original._replace(type_hints=((untyped[0], first), *((name, others) for name in untyped[1:] if others)))


def generate_tests(toolchain: Toolchain, rows: Sequence[ScoredRow], count: int, seed: int) -> list[GeneratedTests]:
    """Up to `count` assertions for each row, which record its first reference and which all its references pass."""
    found = list(map(_original, rows))
    usable = {at: original for at, original in enumerate(found) if isinstance(original, Original)}

    def calls_of(at: int, original: Original) -> list[Call]:
        code, function = original.code, original.function
        signature, constants = python_signature(original, function), constants_in_reach(function, code, "python")
        generator = InputGenerator(function, signature, constants, random.Random(f"{seed}:{original.names}"))
        # A source that is code, and so gives type hints, says what every input does.
        calls = sample(generator.call, _INPUTS_PER_TEST * count)
        return [call for call in calls if usable[at].type_hints or is_specified(call, rows[at].source)]

    def tests_of(job: tuple[int, Sequence[Case]]) -> GeneratedTests:
        at, cases = job
        others = list(map(rows[at].program, rows[at].references[1:]))
        return _tests_of(
            usable[at].function,
            cases,
            count,
            lambda test: all(judge(code, Tests((), [test])).passed for code in others),
        )

    def attempt(originals: Mapping[int, Original]) -> dict[int, GeneratedTests]:
        wanted = [(original, calls_of(at, original)) for at, original in originals.items()]
        jobs = list(zip(originals, record_calls(toolchain, wanted, _SETTINGS, twice=False), strict=True))
        return dict(zip(originals, in_parallel(toolchain, tests_of, jobs, "checking tests"), strict=True))

    with Judge(toolchain) as judge:
        made = attempt(usable)
        for guess in _GUESSES:
            failing = (at for at in usable if made[at].skip_reason == _FAILS)
            if guessed := {at: original for at in failing if (original := _guessed(usable[at], *guess))}:
                made |= {at: tests for at, tests in attempt(guessed).items() if tests.tests}
    return [GeneratedTests(skip_reason=own) if isinstance(own, str) else made[at] for at, own in enumerate(found)]
