"""The verdicts on a tested program."""

from dataclasses import dataclass

from sagkit.core.records import Record


@dataclass(frozen=True)
class Verdict:
    verdict: str
    detail: str = ""


class VerdictCounts(Record):
    passed: int
    wrong_answer: int
    runtime_error: int
    timeout: int
    compile_error: int


VERDICTS = tuple(VerdictCounts.model_fields)
