"""Execution-based verification: the `Verifier` interface, and its implementation for rows that have tests."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Protocol, TypeVar

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.store import Store
from sagkit.execution.judging import aixbench
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.judging.python_tests import are_plain, imported_libraries
from sagkit.execution.judging.queries import QueryJudge
from sagkit.execution.judging.tests import Tests
from sagkit.execution.rows import ScoredRow
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import MAX_QUOTED_CHARACTERS, Verdict
from sagkit.languages.table import LANGUAGE_NAMES

J = TypeVar("J")
R = TypeVar("R")
# Tests may import the answer under these names.
_ANSWER_MODULES = {"answer", "solution", "main", "__main__"}


class Verifier(Protocol):
    """Runs candidate answers to numbered rows, and says which are right."""

    def has_tests(self, row: int) -> bool: ...

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        """The verdict on each (row, code) pair, or None where the row's tests cannot judge it."""
        ...


def _on_main_process(work: Callable[[], R]) -> R:
    """Under a launcher one process runs the programs, so that all agree on a program that is near a limit."""
    if "torch" not in sys.modules:  # Then there is no process group, and scoring must not pay for importing torch.
        return work()
    from sagkit.core.processes import on_main_process

    return on_main_process(work)


class TestVerifier:
    """A `Verifier` that uses each row's assertions, stdin tests, SQL database or AixBench task.

    The constructor checks the tests, the sandbox and the toolchain. It refuses tests that an empty program passes, and
    sets aside rows that need a library which programs cannot import. Under a launcher, every process must make the
    same calls. With `public`, it uses only `public_tests`, which a system may run at test time.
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
    ) -> None:
        if language is None:
            raise SagkitError(f"Running tests needs the answers' language. Add --language: {LANGUAGE_NAMES}.")
        self._rows, self._store = rows, store or Store()
        self._clone = settings.aixbench.expanduser() if settings.aixbench and not public else None
        read = ScoredRow.checked_public_tests if public else ScoredRow.checked_tests
        found = (aixbench.tests_of(self._clone, row) if self._clone else read(row, language) for row in rows)
        self.tests = {number: tests for number, tests in enumerate(found) if tests}
        self.rows_without_tests = len(rows) - len(self.tests)
        self.toolchain = Toolchain(language, settings)
        self.missing_libraries = self._drop_rows_missing_libraries() if language == "python" else {}
        scope = self.toolchain.fingerprint, self._clone and aixbench.fingerprint(self._clone)
        self._verdicts = self._store.table(Verdict, scope)
        self._refuse_vacuous_tests()

    def _drop_rows_missing_libraries(self) -> dict[str, list[str]]:
        """No program could pass such a row, so it must not count as failed. Returns the rows' names, by library."""
        missing: dict[str, list[str]] = {}
        for number, tests in list(self.tests.items()):
            row = self._rows[number]
            code = "\n".join([row.code_prefix, *(test for test in tests.assertions if "import" in test)])
            for name in sorted(imported_libraries(code) - _ANSWER_MODULES):
                if not self.toolchain.has_library(name):
                    missing.setdefault(name, []).append(row.id or row.task_id or f"row {number + 1}")
                    self.tests.pop(number, None)
        if missing:
            named = "; ".join(f"{name} ({', '.join(rows)})" for name, rows in sorted(missing.items()))
            advice = "Install it, and add --library NAME."
            message = f"Some rows need a library that programs cannot import: {named}. {advice}"
            if not self.tests:
                raise SagkitError(message)
            warn(f"{message} Their tests are not run, and pass@k omits them.")
        return missing

    def _refuse_vacuous_tests(self) -> None:
        suspects = [
            (number, "")
            for number, tests in self.tests.items()
            if tests.assertions
            and not any(output.strip() for _, output in tests.streams)
            and (self._rows[number].code_prefix or not are_plain(tests.assertions))
        ]
        verdicts = zip(suspects, self.verify(suspects), strict=True)
        if passed := [self._rows[number].place for (number, _), verdict in verdicts if verdict and verdict.passed]:
            others = f" It also passes those of {len(passed) - 1} more: {', '.join(passed[1:6])}." if passed[1:] else ""
            raise SagkitError(f"{passed[0]}: an empty program passes its tests. Mend or remove them.{others}")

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
            return nullcontext(QueryJudge(self.toolchain, self._store, tests))
        return Judge(self.toolchain)

    def _located(self, verdict: Verdict, row: int, code: str) -> Verdict:
        """Add the failing test's text, and count lines from the start of the answer, not of its `code_prefix`."""
        if verdict.at_test and (texts := self.tests[row].texts):
            verdict = replace(verdict, counterexample=texts[verdict.at_test - 1][:MAX_QUOTED_CHARACTERS])
        if verdict.at_line and self._rows[row].program(code) != code:
            verdict = replace(verdict, at_line=max(verdict.at_line - self._rows[row].code_prefix.count("\n"), 1))
        return verdict

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        """The verdict on each (row, code) pair, or None for a row with no tests. No program is run twice."""
        digests = {row: self.tests_digest(row) for row in {row for row, _ in answers} if row in self.tests}
        rows = {digest: row for row, digest in sorted(digests.items(), reverse=True)}
        keys = [(digests[row], self._rows[row].program(code)) for row, code in answers if row in digests]

        def run(new: list[tuple[str, str]]) -> list[Verdict]:
            with self._judge({rows[digest] for digest, _ in new}) as judge:
                return in_parallel(self.toolchain, lambda key: judge(key[1], self.tests[rows[key[0]]]), new)

        verdicts = iter(_on_main_process(lambda: self._verdicts.get(keys, run)))
        return [self._located(next(verdicts), row, code) if row in digests else None for row, code in answers]

    def map_with_checker(self, work: Callable[[Callable[[int, str], bool], J], R], jobs: Sequence[J]) -> list[R]:
        """Call `work(passes, job)` for each job, in parallel. `passes(row, code)` runs a row's tests, with no cache."""

        def run() -> list[R]:
            with self._judge(self.tests) as judge:

                def passes(row: int, code: str) -> bool:
                    return judge(self._rows[row].program(code), self.tests[row]).passed

                return in_parallel(self.toolchain, lambda job: work(passes, job), jobs)

        return _on_main_process(run)
