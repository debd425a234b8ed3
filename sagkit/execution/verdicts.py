"""The verdicts on a tested program."""

from dataclasses import dataclass, field

from sagkit.core.records import Record


@dataclass(frozen=True)
class Verdict:
    """A failure may know the test that it came in, and the program's line. Both count from 1."""

    verdict: str
    detail: str = ""
    at_test: int | None = field(default=None, compare=False)
    at_line: int | None = field(default=None, compare=False)


class VerdictCounts(Record):
    passed: int
    wrong_answer: int
    runtime_error: int
    timeout: int
    compile_error: int


VERDICTS = tuple(VerdictCounts.model_fields)
