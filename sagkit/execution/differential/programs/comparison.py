"""Differential testing of whole programs, which read standard input, on samples and on mutations of them."""

import ast
import math
import re
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial

from sagkit.execution.differential.calls.java.overflow import with_exact_arithmetic
from sagkit.execution.differential.calls.values import same_printed
from sagkit.execution.differential.comparison import agreement, disagreement
from sagkit.execution.differential.programs.stdin_mutation import Constants, mutations
from sagkit.execution.judging.judge import Judge, compile_failure, new_nonce, run_failure
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.sandbox.toolchain import Program, Toolchain
from sagkit.execution.verdicts import Verdict, unverified
from sagkit.languages.comments import without_comments
from sagkit.languages.syntax import python_tree
from sagkit.languages.tokens import token_texts

_MIN_SAMPLES, _MIN_INPUTS, _MAX_OVERRUNS = 2, 8, 3
# Limits are on CPU time. The wall clock, this many times as long, only ends a program that sleeps.
_MUTATION_SECONDS, _WALL_FACTOR = 0.25, 6  # Outside Python, it is rounded up to a second.
# For each way to read: its use, and a declaration that would make that name the program's own.
_READS = {
    "cpp": [
        (r"cin (> >|[.,;)])|stdin [,;)]", r"(?<!return)(?<!else)(?<=[\w>&*]) (cin|stdin) [,;)=\[]"),
        (r"(scanf|scanf_s|getchar|getchar_unlocked|gets) \(|read \( (0|STDIN_FILENO) ,", ""),
    ],
    "java": [(r"(System|FileDescriptor) \. in |System \. console \(", "")],
    "csharp": [(r"Console \. (Read\w*|In|OpenStandardInput) |static System \. Console ;.* ReadLine \(", "")],
}
_NO_LEAK_CHECK = '\nextern "C" const char* __asan_default_options() { return "detect_leaks=0:symbolize=0"; }\n'
_OTHER_GARBAGE = ("-O0", "-ftrivial-auto-var-init=pattern")
# The timer counts CPU time, and its signal ends the process.
_TIMED_PYTHON = "__import__('signal').setitimer(2, {}); exec(compile({!r}, 'main.py', 'exec', dont_inherit=True))"
_Run = Callable[[str, float], ProcessResult]  # It takes the input and the CPU seconds.


def _python_reads(code: str) -> bool:
    nodes = list(ast.walk(python_tree(code) or ast.Module([], [])))
    methods = [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef) and node not in methods}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="input")) | ast.Assign(value=ast.Name(id="input")) if "input" not in own:
                return True
            case ast.Attribute(value=ast.Name(id="sys"), attr="stdin" | "__stdin__") | ast.alias(name="fileinput"):
                return True
            case ast.ImportFrom(module="sys", names=names) if any(alias.name == "stdin" for alias in names):
                return True
            case ast.Call(func=ast.Name(id="open"), args=[ast.Constant(value=0 | "/dev/stdin"), *_]):
                return True
            case ast.Call(func=ast.Attribute(value=ast.Name(id="os"), attr="read"), args=[ast.Constant(value=0), *_]):
                return True
    return False


def _tokens(code: str, language: str) -> list[str]:
    """A macro's body counts as code."""
    code = without_comments(code, language)
    return token_texts(re.sub(r"#\s*define\b", ";", code) if language == "cpp" else code, language)


def reads_input(code: str, language: str) -> bool:
    """Whether the code reads standard input. Comments, strings and the program's own names do not count."""
    if language == "python":
        return _python_reads(code)
    text = " " + " ".join('""' if token[-1] in "\"'" else token for token in _tokens(code, language)) + " "
    return any(
        re.search(rf"(?<! \.)(?<! ->) (?:{use})" if language == "cpp" else f" (?:{use})", text)
        and not (declaration and re.search(declaration, text))
        for use, declaration in _READS[language]
    )


def _constants(*programs: tuple[str, str]) -> Constants:
    numbers, limits, words = set[int](), set[int](), set[str]()
    for code, language in programs:
        tokens = ["", *_tokens(code, language), ""]
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if literal := re.fullmatch(r"([0-9]{1,19})[lLuU]*", re.sub("(?<=[0-9])[_']", "", token)):
                numbers.add(number := int(literal[1]) * (-1 if before == "-" else 1))
                limits |= {number} if {before, after} & {"<", ">", "<=", ">=", "==", "!=", "case"} else set()
            elif literal := re.fullmatch(r"""(["'])([^\s\\"']{1,40})\1""", token):
                words.add(literal[2])
    return Constants(numbers, limits, words)


@contextmanager
def _built(toolchain: Toolchain, code: str, rewritten: str, options: Sequence[str]) -> Iterator[Program]:
    """The `rewritten` code, built with the `options`, or the plain code if that does not compile."""
    with toolchain.build(rewritten, options=options) as program, ExitStack() as stack:
        yield stack.enter_context(toolchain.build(code)) if compile_failure(program) else program


def _checked(code: str, language: str) -> str:
    return with_exact_arithmetic(code) if language == "java" else code + _NO_LEAK_CHECK * (language == "cpp")


def _run(judge: Judge, program: Program, code: str, given: str, seconds: float) -> ProcessResult:
    toolchain = program.toolchain
    if toolchain.language == "python":
        ended = judge.run_python(_TIMED_PYTHON.format(seconds, code), given, new_nonce(), time_factor=_WALL_FACTOR)
    else:
        limit = ["prlimit", f"--cpu={math.ceil(seconds)}:", "--"] if shutil.which("prlimit") else []
        limits = toolchain.limits(_WALL_FACTOR * toolchain.settings.timeout)
        ended = program.call([*limit, *toolchain.commands.run], given, limits)
    is_overrun = any(ended.status in (-sign, 128 + sign) for sign in (signal.SIGXCPU, signal.SIGPROF))
    return ended._replace(over="time") if is_overrun else ended


def _same_output(expected: str, got: str) -> bool:
    return same_printed(" ".join(expected.split()), " ".join(got.split()))


class _Comparison:
    """Compares the programs input by input. `second_run` is the source's, with other garbage in its memory."""

    def __init__(self, source: _Run, second_run: _Run, translation: _Run, timeout: float) -> None:
        self._source, self._second_run, self._translation, self._timeout = source, second_run, translation, timeout
        self.results: list[str] = []

    def difference(self, inputs: Sequence[str], *, are_samples: bool = False) -> Verdict | None:
        """The first of the `inputs` that tells the programs apart, leaving out those that the source misbehaves on."""
        seconds, overruns = self._timeout if are_samples else min(self._timeout, _MUTATION_SECONDS), 0
        may_be_silent = are_samples or not all(map(str.strip, self.results))
        for given in inputs:
            ours = self._source(given, seconds)
            if (overruns := overruns + (ours.over == "time")) >= _MAX_OVERRUNS and not are_samples:
                break
            # A program that finds no answer to print has been given an input that its author ruled out.
            if run_failure(ours) or not (may_be_silent or ours.stdout.strip()):
                continue
            theirs, expected = self._translation(given, self._timeout), repr(ours.stdout)
            if not (failure := run_failure(theirs)) and _same_output(ours.stdout, theirs.stdout):
                self.results.append(ours.stdout)
            elif all(self._repeats(given, ours.stdout) for _ in range(2)):
                number = len(self.results) + 1
                if failure:
                    return disagreement(
                        failure.verdict, "the translation fails", number, given, expected, failure.detail
                    )
                got = repr(theirs.stdout)
                return disagreement("wrong_answer", "the printed output differs", number, given, expected, got)
        return None

    def _repeats(self, given: str, printed: str) -> bool:
        again = self._second_run(given, self._timeout)
        return not run_failure(again) and _same_output(printed, again.stdout)


def compare_programs(
    ours: Toolchain, theirs: Toolchain, source: str, code: str, samples: Sequence[str], seed: int = 0
) -> Verdict:
    """Compare the translated `code` with its `source` on the `samples`, and then on mutations of them."""
    with ExitStack() as stack:
        original = stack.enter_context(_built(ours, source, _checked(source, ours.language), ours.commands.checks))
        if failure := compile_failure(original):
            return unverified(f"the source does not compile: {failure.detail}")
        judge, inputs = stack.enter_context(Judge(ours)), sorted(dict.fromkeys(samples), key=len)
        run_source, translation = partial(_run, judge, original, source), stack.enter_context(theirs.build(code))
        if failure := compile_failure(translation):
            ends = ((given, run_source(given, ours.settings.timeout)) for given in inputs)
            for given, ended in (end for end in ends if not run_failure(end[1])):
                reason = "the translation does not compile"
                return disagreement(failure.verdict, reason, 1, given, repr(ended.stdout), failure.detail)
            return agreement([], _MIN_SAMPLES)

        @cache
        def second() -> Program:
            is_native = ours.language == "cpp"
            return stack.enter_context(_built(ours, source, source, _OTHER_GARBAGE)) if is_native else original

        comparison = _Comparison(
            run_source,
            lambda given, seconds: _run(judge, second(), source, given, seconds),
            partial(_run, stack.enter_context(Judge(theirs)), translation, code),
            theirs.settings.timeout,
        )
        if (verdict := comparison.difference(inputs, are_samples=True)) or not comparison.results:
            return verdict or agreement([], _MIN_SAMPLES)
        needed = _MIN_SAMPLES if len(comparison.results) >= _MIN_SAMPLES else _MIN_INPUTS
        made = mutations(samples, _constants((source, ours.language), (code, theirs.language)), seed)
        if verdict := comparison.difference(made.ordinary):
            return verdict
        if verdict := comparison.difference(made.at_edges):
            return replace(verdict, at_edges=True)
        return agreement(comparison.results, needed)
