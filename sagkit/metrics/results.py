"""Typed records of scores and comparisons, which are what `--json` prints."""

from typing import Annotated

from pydantic import PlainSerializer

from sagkit.core.records import Record
from sagkit.execution.verdicts import Verdict, VerdictCounts

METRIC_NAMES = {"bleu": "BLEU", "exact_match": "Exact match", "codebleu": "CodeBLEU"}


class FailedReference(Record):
    row: int
    verdict: str
    detail: str


class ReferenceCheck(VerdictCounts):
    failures: list[FailedReference]


class ExecutionReport(VerdictCounts):
    tests: int | None = None
    missing_libraries: dict[str, list[str]] = {}
    untested_rows: int
    references: ReferenceCheck | None
    verdicts: list[list[Annotated[Verdict, PlainSerializer(Verdict.as_json)]]]


class CodeBleuRows(Record):
    without_dataflow: int
    over_limit: int


class Cost(Record):
    """What a system spent on its answers: the means for a row, and the `seconds` for all rows."""

    candidates: float
    tokens: float
    seconds: float


class Scores(Record):
    """The scores of one set of predictions. Each `pass@k` is an extra key."""

    rows: int = 0
    protocol: str = ""
    bleu: float | None = None
    exact_match: float | None = None
    codebleu: float | None = None
    codebleu_parts: dict[str, float | None] = {}
    codebleu_rows: CodeBleuRows | None = None
    codebleu_note: str | None = None
    codebleu_unadjusted: float | None = None
    execution: ExecutionReport | None = None
    intervals: dict[str, list[float]] = {}
    oracle: str | None = None
    signature: str = ""

    def metrics(self) -> dict[str, float]:
        return {key: value for key, value in self if (key in METRIC_NAMES or "@" in key) and value is not None}

    def mark_oracle(self, oracle: str) -> None:
        """Record that an oracle, which sees the answers, helped to make these predictions."""
        if oracle:
            self.oracle, self.signature = oracle, self.signature.replace("|sagkit:", f"|oracle:{oracle}|sagkit:")


class Difference(Record):
    difference: float
    interval: list[float]
    p_value: float


class SystemScores(Scores):
    """One system's scores in a comparison. Its baseline is the first system, unless `against` names another."""

    name: str
    against_baseline: dict[str, Difference] | None
    against: str | None = None
    cost: Cost | None = None


class SeedMeans(Record):
    """A system's scores over several seeds. Each metric is an extra key, with its `mean` and `sd`."""

    name: str
    oracle: str | None
    seeds: int


class Comparison(Record):
    rows: int
    metrics: list[str]
    systems: list[SystemScores]
    signature: str
    means: list[SeedMeans] = []
