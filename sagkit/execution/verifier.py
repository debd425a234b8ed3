"""Execution-based verification: the `Verifier` interface, and its implementation for rows that have tests."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Protocol, TypeVar

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.store import Store
from sagkit.execution.judging import aixbench, appended_tests
from sagkit.execution.judging.dependencies import Dependencies
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.judging.python_tests import are_plain
from sagkit.execution.judging.queries import QueryJudge, with_test_suite
from sagkit.execution.judging.tests import RowError, Tests
from sagkit.execution.rows import ScoredRow
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import BAD_TEST, MAX_QUOTED_CHARACTERS, Verdict
from sagkit.languages.table import LANGUAGE_NAMES

J = TypeVar("J")
R = TypeVar("R")
_MAX_NAMED, _MAX_FAULTS = 3, 20
_is_local = ContextVar("is_local", default=False)


class Verifier(Protocol):
    """Runs candidate answers to numbered rows, and says which are right."""

    def has_tests(self, row: int) -> bool: ...

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        """The verdict on each (row, code) pair, or None where the row's tests cannot judge it."""
        ...


@contextmanager
def in_this_process() -> Iterator[None]:
    """Run programs here even under a launcher, as each process must if it has programs of its own."""
    token = _is_local.set(True)
    try:
        yield
    finally:
        _is_local.reset(token)


def on_main_process(work: Callable[[], R]) -> R:
    """Under a launcher one process runs the programs, so that all agree on a program that is near a limit."""
    # Without torch there is no process group, and scoring must not pay for importing it.
    if "torch" not in sys.modules or _is_local.get():
        return work()
    from sagkit.core import processes

    return processes.on_main_process(in_this_process()(work))


def described(rows: Sequence[ScoredRow], faults: Mapping[int, str]) -> str:
    """A line for each distinct fault, with the rows that have it."""
    places = defaultdict(list)
    for number, fault in sorted(faults.items()):
        places[fault].append(rows[number].place)
    lines = []
    for fault, named in places.items():
        others = f" and {len(named) - _MAX_NAMED:,} more" if named[_MAX_NAMED:] else ""
        lines.append(f"{'; '.join(named[:_MAX_NAMED])}{others}: {fault}")
    rest = [f"There are {len(lines) - _MAX_FAULTS:,} more faults."] if lines[_MAX_FAULTS:] else []
    return "\n".join([*lines[:_MAX_FAULTS], *rest])


class TestVerifier:
    """A `Verifier` that uses each row's assertions, stdin tests, SQL database or AixBench task.

    The constructor checks the sandbox, the toolchain, the tests and SQL's references. It refuses all rows whose tests
    cannot judge in one error, or with `skip_untested` sets them aside. It also sets aside rows whose tests need a
    library that programs cannot import. Under a launcher, every process must make the same calls. With `public`, it
    uses only `public_tests`, which a system may run at test time. With a `toolchain` that the caller has checked, it
    refuses nothing, and `faults` says why each row that was set aside cannot be judged.
    """

    __test__ = False  # pytest would collect a class of this name.

    def __init__(
        self,
        rows: Sequence[ScoredRow],
        language: str | None,
        settings: Execution,
        store: Store | None = None,
        *,
        public: bool = False,
        toolchain: Toolchain | None = None,
    ) -> None:
        if language is None:
            raise SagkitError(f"Running tests needs the answers' language. Add --language: {LANGUAGE_NAMES}.")
        self.toolchain = toolchain or Toolchain(language, settings)
        self._rows, self._store, settings = rows, store or Store(), self.toolchain.settings
        self._clone = settings.aixbench.expanduser() if settings.aixbench and not public else None
        self.tests: dict[int, Tests] = {}
        faults = self._read_tests(ScoredRow.checked_public_tests if public else ScoredRow.checked_tests)
        self.missing_libraries: dict[str, list[str]] = {}
        self.needs_library = self._drop_rows_missing_libraries()
        scope = self.toolchain.fingerprint, self._clone and aixbench.fingerprint(self._clone)
        self._verdicts = self._store.table(Verdict, scope)
        faults |= on_main_process(self._reference_faults) if language == "sql" else self._test_faults()
        self.tests = {number: tests for number, tests in self.tests.items() if number not in faults}
        self.faults = faults | self.needs_library
        if toolchain is None:
            self._report(faults, public)

    def _report(self, faults: Mapping[int, str], public: bool) -> None:
        rows, settings = self._rows, self.toolchain.settings
        if self.missing_libraries:
            named = "; ".join(f"{name} ({', '.join(ids)})" for name, ids in sorted(self.missing_libraries.items()))
            advice = Dependencies(self.toolchain).advice
            message = f"Some rows need a library that programs cannot import: {named}. {advice}"
            if not (self.tests or faults):
                raise SagkitError(message)
            warn(message)
        if faults and not (settings.skip_untested and self.tests):
            advice = "\nTo score the other rows alone, add --skip-untested." if self.tests and not public else ""
            raise SagkitError(described(rows, faults) + advice)
        if faults:
            warn(f"The tests of {len(faults):,} row(s) cannot judge, and are not run.\n{described(rows, faults)}")

    def _read_tests(self, read: Callable[[ScoredRow, str], Tests | None]) -> dict[int, str]:
        """Fill in `tests`, and return what is wrong with those that cannot be read."""
        faults, is_spider = {}, self.toolchain.settings.sql_rules == "spider"
        for number, row in enumerate(self._rows):
            try:
                if tests := aixbench.tests_of(self._clone, row) if self._clone else read(row, self.toolchain.language):
                    self.tests[number] = with_test_suite(tests) if is_spider and tests.queries else tests
            except RowError as error:
                faults[number] = error.fault
        return faults

    def _drop_rows_missing_libraries(self) -> dict[int, str]:
        """No program could pass such a row, so it must not count as failed. Returns each one's advice."""
        advice, missing, dependencies = {}, self.missing_libraries, Dependencies(self.toolchain)
        for number, tests in list(self.tests.items()):
            row = self._rows[number]
            for name in dependencies.missing(row, tests):
                missing.setdefault(name, []).append(row.id or row.task_id or f"row {number + 1}")
                advice[number] = f"its tests import {name}. {dependencies.advice}"
                self.tests.pop(number, None)
        return advice

    def _reference_faults(self) -> dict[int, str]:
        with QueryJudge(self.toolchain, self._store, self.tests.values()) as judge:
            return {number: fault for number, tests in self.tests.items() if (fault := judge.fault(tests))}

    def _test_faults(self) -> dict[int, str]:
        """The rows whose assertions an empty program passes, or shows to be broken."""
        language, probes = self.toolchain.language, list[tuple[int, str]]()
        for number, tests in self.tests.items() if language not in appended_tests.MAIN else ():
            empty = self._rows[number].program("")
            if tests.assertions and language != "python":  # A prefix alone seldom compiles, so no test would be read.
                probes += [(number, empty), (number, "")]
            elif tests.assertions and (empty or not are_plain(tests.assertions)):
                probes.append((number, empty))
        faults = {}
        for (number, _), verdict in zip(probes, self._program_verdicts(probes), strict=True):
            is_alone = not self._rows[number].program("")
            if verdict.passed:
                faults[number] = "an empty program passes its tests. Mend or remove them."
            elif verdict.verdict == BAD_TEST or (verdict.verdict == "compile_error" and is_alone):
                faults[number] = f"one of its tests is not a test: {verdict.detail}"
        return faults

    def has_tests(self, row: int) -> bool:
        return row in self.tests

    def tests_digest(self, row: int) -> str:
        """A hash of a row's tests, and of its database's state. A result that rests on them has it in its key."""
        tests = self.tests[row]
        return hashlib.sha256(repr((tests._replace(place=""), tests.database_state())).encode()).hexdigest()

    def _judge(self, rows: Iterable[int]) -> AbstractContextManager[Callable[[str, Tests], Verdict]]:
        """A thread-safe function that judges whole programs for these `rows`."""
        tests = [self.tests[row] for row in rows]
        if self._clone:
            return aixbench.judge_of(self.toolchain, self._clone, {row_tests.task for row_tests in tests})
        if self.toolchain.language == "sql":
            return QueryJudge(self.toolchain, self._store, tests)
        return Judge(self.toolchain)

    def _located(self, verdict: Verdict, row: int, code: str) -> Verdict:
        """Add the failing test's text, and count lines from the start of the answer, not of its `code_prefix`."""
        if verdict.verdict == BAD_TEST:  # The tests are known to be sound, so the answer caused it.
            verdict = replace(verdict, verdict="runtime_error")
        if verdict.at_test and (texts := self.tests[row].texts):
            verdict = replace(verdict, counterexample=texts[verdict.at_test - 1][:MAX_QUOTED_CHARACTERS])
        if verdict.at_line and self._rows[row].program(code) != code:
            verdict = replace(verdict, at_line=max(verdict.at_line - self._rows[row].code_prefix.count("\n"), 1))
        return verdict

    def _program_verdicts(self, programs: Sequence[tuple[int, str]]) -> list[Verdict]:
        digests = {row: self.tests_digest(row) for row in {row for row, _ in programs}}
        rows = {digest: row for row, digest in sorted(digests.items(), reverse=True)}
        keys = [(digests[row], program) for row, program in programs]

        def run(new: list[tuple[str, str]]) -> list[Verdict]:
            with self._judge({rows[digest] for digest, _ in new}) as judge:
                return in_parallel(self.toolchain, lambda key: judge(key[1], self.tests[rows[key[0]]]), new)

        return on_main_process(lambda: self._verdicts.get(keys, run))

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        """The verdict on each (row, code) pair, or None for a row with no tests. No program is run twice."""
        programs = [(row, self._rows[row].program(code)) for row, code in answers if row in self.tests]
        verdicts = iter(self._program_verdicts(programs))
        return [self._located(next(verdicts), row, code) if row in self.tests else None for row, code in answers]

    def map_with_checker(self, work: Callable[[Callable[[int, str], bool], J], R], jobs: Sequence[J]) -> list[R]:
        """Call `work(passes, job)` for each job, in parallel. `passes(row, code)` runs a row's tests, with no cache."""

        def run() -> list[R]:
            with self._judge(self.tests) as judge:

                def passes(row: int, code: str) -> bool:
                    return judge(self._rows[row].program(code), self.tests[row]).passed

                return in_parallel(self.toolchain, lambda job: work(passes, job), jobs)

        return on_main_process(run)
