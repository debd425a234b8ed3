"""The result of running a program against its tests."""

from dataclasses import dataclass, field

from sagkit.core.records import Record

# Differential testing gives this verdict where the evidence is too weak for a pass and shows no failure.
UNVERIFIED = "unverified"
# A harness gives this one where a test cannot be run at all. A `Verifier` looks for it before it judges any answer.
BAD_TEST = "bad_test"
MAX_QUOTED_CHARACTERS = 300
_STAGES = {"compile_error": 0, "runtime_error": 1, "timeout": 1, "wrong_answer": 2, UNVERIFIED: 3, "passed": 3}
_STAGE_COUNT = 1 + max(_STAGES.values())


@dataclass(frozen=True)
class Coverage:
    """How many of a function's `branches` the compared inputs `reached`, and the line and code of some others."""

    reached: int
    branches: int
    missed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """Whether a program passed its tests and, if not, its first failure. Tests and lines are counted from 1."""

    verdict: str  # One of `VERDICTS`, or `UNVERIFIED`.
    detail: str = ""  # A line about the failure, such as the compiler's message.
    at_test: int | None = field(default=None, compare=False)
    at_line: int | None = field(default=None, compare=False)
    counterexample: str = field(default="", compare=False)  # The text or the input of the failing test.
    # In differential testing: what the source and the translation did on that input, and how many were compared.
    expected: str = field(default="", compare=False)
    got: str = field(default="", compare=False)
    compared: int = field(default=0, compare=False)
    at_edges: bool = field(default=False, compare=False)  # Whether the two agree on all but edge cases.
    is_partial: bool = field(default=False, compare=False)  # Whether one of several functions was not compared at all.
    is_later_check: bool = field(default=False, compare=False)  # Whether the program passed public tests before it.
    source_coverage: Coverage | None = field(default=None, compare=False)
    translation_coverage: Coverage | None = field(default=None, compare=False)

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def agrees_so_far(self) -> bool:
        """Whether every function of a translation agrees with its source, if only on too few inputs to be sure."""
        return bool(self.compared) and self.verdict in ("passed", UNVERIFIED) and not self.is_partial

    @property
    def progress(self) -> int:
        """How far the program got. A wrong answer ranks above a crash, and failing a later test above the first."""
        return _STAGES[self.verdict] + ((self.at_test or 1) > 1) + self.passed + _STAGE_COUNT * self.is_later_check

    def as_json(self) -> dict[str, str | int | None]:
        """The keys that reports and prediction files hold. They leave out the fields that quote a test."""
        return {"verdict": self.verdict, "detail": self.detail, "at_test": self.at_test, "at_line": self.at_line}


def unverified(reason: str, compared: int = 0) -> Verdict:
    return Verdict(UNVERIFIED, reason, compared=compared)


class VerdictCounts(Record):
    passed: int
    wrong_answer: int
    runtime_error: int
    timeout: int
    compile_error: int


VERDICTS = tuple(VerdictCounts.model_fields)
