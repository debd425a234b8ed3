"""Running candidates against their rows' tests, for a system that may do so."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple, Protocol

from sagkit.execution.verdicts import Verdict
from sagkit.execution.verifier import TestVerifier
from sagkit.inference.cache import Cache

_STAGES = {"compile_error": 0, "runtime_error": 1, "timeout": 1, "wrong_answer": 2, "passed": 3}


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


class RowTests(TestVerifier):
    """Only until the search uses `TestVerifier`."""

    def run(self, cache: Cache, answers: Sequence[tuple[int, str]]) -> list[Feedback | None]:
        return [Feedback(*astuple(verdict)[:5]) if verdict else None for verdict in self.verify(answers)]

    search = TestVerifier.map_with_checker
