"""Differential testing of whole programs, which read standard input and are compared on sample inputs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sagkit.execution.differential.comparison import agreement, disagreement
from sagkit.execution.differential.overflow import with_exact_arithmetic
from sagkit.execution.differential.values import same_printed
from sagkit.execution.judging.judge import compile_failure, run_failure
from sagkit.execution.sandbox.toolchain import Program, Toolchain
from sagkit.execution.verdicts import Verdict, unverified

_MIN_SAMPLES = 2
_READS = re.compile(r"\b(cin|stdin|System\.in|Console\.(Read\w*|In))\b|\b(scanf|getchar|input)\s*\(|\bopen\(0")
_NO_LEAK_CHECK = '\nextern "C" const char* __asan_default_options() { return "detect_leaks=0:symbolize=0"; }\n'


def reads_input(code: str) -> bool:
    return bool(_READS.search(code))


@contextmanager
def _checked(toolchain: Toolchain, code: str) -> Iterator[Program]:
    """Build the program so that overflow and undefined behaviour end it, if it compiles so."""
    language = toolchain.language
    checked = with_exact_arithmetic(code) if language == "java" else code + _NO_LEAK_CHECK * (language == "cpp")
    with toolchain.build(checked, options=toolchain.commands.checks) as program, ExitStack() as stack:
        yield stack.enter_context(toolchain.build(code)) if compile_failure(program) else program


def compare_programs(ours: Toolchain, theirs: Toolchain, source: str, code: str, samples: Sequence[str]) -> Verdict:
    with _checked(ours, source) as original:
        if failure := compile_failure(original):
            return unverified(f"the source does not compile: {failure.detail}")
        ends = {given: original.run(given) for given in sorted(samples, key=len)}
    cases = {given: ended.stdout for given, ended in ends.items() if not run_failure(ended)}
    with theirs.build(code) as program:
        for number, (given, expected) in enumerate(cases.items(), 1):
            if failure := compile_failure(program) or run_failure(ended := program.run(given)):
                reason = "the translation " + ("does not compile" if failure.verdict == "compile_error" else "fails")
                return disagreement(failure.verdict, reason, number, given, repr(expected), failure.detail)
            if not same_printed(" ".join(expected.split()), " ".join(ended.stdout.split())):
                sides = repr(expected), repr(ended.stdout)
                return disagreement("wrong_answer", "the printed output differs", number, given, *sides)
    return agreement(list(cases.values()), _MIN_SAMPLES)
