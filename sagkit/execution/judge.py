"""A verdict on one program: from stdin and stdout tests, or from Python assertions."""

import json
import math
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.execution.process import ProcessResult
from sagkit.execution.toolchain import Program, Toolchain, build_folder
from sagkit.execution.verdicts import VERDICTS, Verdict
from sagkit.languages.syntax import parses

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_ASSERTIONS = Path(__file__).with_name("assertions.py")


class Tests(NamedTuple):
    streams: list[tuple[str, str]]
    assertions: list[str]
    tolerance: float | None
    any_output: bool = False


def read_tests(given: Any, tolerance: Any, language: str, place: str) -> Tests | None:
    """A row's `tests` and `tolerance`, checked; None if it has no test."""
    if isinstance(given, str):
        try:
            given = json.loads(given) if given.lstrip().startswith("[") else [given] if given.strip() else []
        except (ValueError, RecursionError):
            raise SagkitError(f"{place}: tests is not a valid JSON list.") from None
    if not given:
        return None
    streams, assertions = [], []
    for test in given if isinstance(given, list) else [given]:
        if isinstance(test, dict) and all(isinstance(test.get(key), str) for key in ("input", "output")):
            streams.append((test["input"].replace("\r\n", "\n"), test["output"]))
        elif isinstance(test, str) and test.strip() and language == "python" and parses([test], language)[0]:
            assertions.append(test.strip())
        else:
            raise SagkitError(
                f'{place}: {str(test)[:60]!r} is not a test. Write {{"input": "1 2", "output": "3"}} or, for '
                'Python only, statements such as "assert f(1) == 2".'
            )
    if tolerance in (None, ""):
        return Tests(streams, assertions, None)
    if not _NUMBER.fullmatch(str(tolerance)) or float(tolerance) < 0:
        raise SagkitError(f"{place}: tolerance must be a number such as 1e-6, not {tolerance!r:.40}.")
    return Tests(streams, assertions, float(tolerance))


def same_output(got: str, expected: str, tolerance: float, *, integers_too: bool = False) -> bool:
    """Word by word. Where a decimal is expected, any number within the absolute or relative tolerance will do."""
    words, wanted = got.split(), expected.split()

    def close(word: str, right: str) -> bool:
        if not (_NUMBER.fullmatch(word) and _NUMBER.fullmatch(right) and tolerance):
            return False
        is_decimal = integers_too or "." in right or "e-" in right.lower()
        number = float(word)
        return (
            is_decimal
            and math.isfinite(number)
            and math.isclose(number, float(right), rel_tol=tolerance, abs_tol=tolerance)
        )

    return len(words) == len(wanted) and all(a == b or close(a, b) for a, b in zip(words, wanted, strict=True))


def _error_line(text: str) -> str:
    lines = [line.strip() for line in text[:2000].splitlines() + text[-2000:].splitlines() if line.strip()]
    errors = (line for line in lines if re.search(r"(rror|xception)\b", line))
    return next(errors, lines[-1] if lines else "")[:200]


def compile_failure(program: Program) -> Verdict | None:
    ended = program.compiled
    if not (ended.status or ended.over):
        return None
    return Verdict("compile_error", f"over the {ended.over} limit" if ended.over else _error_line(ended.stderr))


def run_failure(ended: ProcessResult) -> Verdict | None:
    if ended.over:
        return Verdict("timeout" if ended.over == "time" else "runtime_error", f"over the {ended.over} limit")
    return Verdict("runtime_error", _error_line(ended.stderr) or f"exit {ended.status}") if ended.status else None


def new_nonce() -> str:
    return secrets.token_hex(16)


def reported_verdict(ended: ProcessResult, mark: str) -> Verdict:
    """The verdict that a harness printed after `mark`."""
    match = re.search(rf"^{mark} ({'|'.join(VERDICTS)})$", ended.stdout, re.MULTILINE)
    if match is None or ended.over:
        return run_failure(ended) or Verdict("runtime_error", "it exited before the tests ended")
    return Verdict(match[1], "" if match[1] == "passed" else _error_line(ended.stderr))


def _asserted(program: Program, assertions: Sequence[str]) -> Verdict:
    mark, script = new_nonce(), _ASSERTIONS.read_text("utf-8").replace("{", "{{").replace("}", "}}")
    order = json.dumps({"mark": mark, "tests": assertions})
    return reported_verdict(program.run(order, command=["{python}", "-s", "-B", "-P", "-c", script, "{file}"]), mark)


def judge(toolchain: Toolchain, code: str, tests: Tests) -> Verdict:
    """The first failure, if any. Expected output never enters the sandbox."""
    has_tolerance = tests.tolerance is not None
    tolerance = toolchain.settings.tolerance if tests.tolerance is None else tests.tolerance
    with build_folder() as folder:
        program = Program(toolchain, folder, code)
        if failure := compile_failure(program):
            return failure
        for number, (given, expected) in enumerate(tests.streams, start=1):
            ended = program.run(given)
            if failure := run_failure(ended):
                return failure
            if not (tests.any_output or same_output(ended.stdout, expected, tolerance, integers_too=has_tolerance)):
                return Verdict("wrong_answer", f"test {number} printed {ended.stdout[:80]!r}")
        return _asserted(program, tests.assertions) if tests.assertions else Verdict("passed")
