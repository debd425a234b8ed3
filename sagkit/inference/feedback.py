"""Running candidates against their rows' tests, for a system that may do so."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from sagkit.core.errors import SagkitError
from sagkit.core.processes import on_main_process
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.judging.tests import Tests
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import Verdict
from sagkit.inference.cache import Cache
from sagkit.languages.table import LANGUAGE_NAMES
from sagkit.metrics.items import ScoredRow

J = TypeVar("J")
R = TypeVar("R")
_STAGES = {"compile_error": 0, "runtime_error": 1, "timeout": 1, "wrong_answer": 2, "passed": 3}
_SHOWN_CHARACTERS = 300


class Feedback(NamedTuple):
    """A `Verdict`'s fields, and the text of the test that failed."""

    verdict: str
    detail: str
    at_test: int | None
    at_line: int | None
    test: str

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def progress(self) -> int:
        """How far the program got: a wrong answer is past a crash, and a second test past the first."""
        return _STAGES[self.verdict] + ((self.at_test or 1) > 1) + self.passed

    def as_verdict(self) -> Verdict:
        return Verdict(self.verdict, self.detail, self.at_test, self.at_line)


class PublicTests(Protocol):
    """What a search may run its candidates against."""

    def has_tests(self, row: int) -> bool: ...

    def run(self, cache: Cache, answers: Sequence[tuple[int, str]]) -> list[Feedback | None]: ...


class _Program(NamedTuple):
    code: str
    tests: Tests
    lines_before: int
    settings: str


class RowTests:
    """Judges code by the `tests` of `rows`. A system gets one that is `public`, and has only their public tests."""

    def __init__(
        self, rows: Sequence[ScoredRow], language: str | None, settings: Execution, *, public: bool = False
    ) -> None:
        if language is None:
            raise SagkitError(f"Running tests needs the answers' language. Add --language: {LANGUAGE_NAMES}.")
        self._rows, self._toolchain, self._tests = rows, Toolchain(language, settings), []
        for row in rows:
            tests = row.checked_public_tests(language) if public else row.checked_tests(language)
            self._tests.append(
                tests and tests._replace(streams=tuple(tests.streams), assertions=tuple(tests.assertions))
            )

    def has_tests(self, row: int) -> bool:
        return self._tests[row] is not None

    def _program(self, row: int, code: str) -> _Program:
        item, tests = self._rows[row], self._tests[row]
        assert tests is not None
        program = item.program(code)
        settings = self._toolchain.settings.model_dump_json(exclude={"k", "jobs", "check_references"})
        return _Program(program, tests, item.code_prefix.count("\n") * (program != code), settings)

    @staticmethod
    def _judged(judge: Judge, program: _Program) -> Feedback:
        one, texts = (
            judge(program.code, program.tests),
            [*(given for given, _ in program.tests.streams), *program.tests.assertions],
        )
        line = one.at_line and max(one.at_line - program.lines_before, 1)
        test = texts[one.at_test - 1][:_SHOWN_CHARACTERS] if one.at_test and texts else ""
        return Feedback(one.verdict, one.detail, one.at_test, line, test)

    def _each(self, work: Callable[[Judge, J], R], jobs: Sequence[J]) -> list[R]:
        """One process runs them, so that all agree on a program that is near a limit."""
        with Judge(self._toolchain) as judge:
            return on_main_process(lambda: in_parallel(self._toolchain, lambda job: work(judge, job), jobs))

    def run(self, cache: Cache, answers: Sequence[tuple[int, str]]) -> list[Feedback | None]:
        """The feedback on each row's code, or None for a row with no tests."""
        programs = {answer: self._program(*answer) for answer in answers if self.has_tests(answer[0])}
        results = cache.get(Feedback, list(programs.values()), lambda new: self._each(self._judged, new))
        return list(map(dict(zip(programs, results, strict=True)).get, answers))

    def search(self, work: Callable[[Callable[[int, str], bool], J], R], jobs: Sequence[J]) -> list[R]:
        """`work` on each job, in parallel. It is given a function that says whether some code passes a row's tests."""

        def with_judge(judge: Judge, job: J) -> R:
            return work(lambda row, code: self._judged(judge, self._program(row, code)).passed, job)

        return self._each(with_judge, jobs)
