"""The JSON report of `verify`. `translate` stores the same row for each function."""

from typing import Any, Literal, Self

from sagkit.core.records import Record
from sagkit.execution.verdicts import UNVERIFIED, Coverage, Verdict

# What a translation `got` if it could not be run at all.
NOTHING = "nothing"
TOO_LITTLE = "the inputs reached too little"


class ReportedVerdict(Record):
    """A `Verdict` of differential testing, under the keys that `docs/verify.md` describes."""

    id: str = ""
    verdict: Literal["agrees", "differs", "unverified"]
    inputs: int = 0
    reason: str = ""
    input: str | None = None
    expected: str | None = None
    got: str | None = None
    failure: str | None = None
    line: int | None = None
    agreed: int = 0
    at_edges: bool = False
    source_coverage: Coverage | None = None
    translation_coverage: Coverage | None = None
    functions: list["ReportedVerdict"] = []  # For a row that has several, each under its name.

    @classmethod
    def of(cls, verdict: Verdict, **fields: Any) -> Self:
        if verdict.source_coverage or verdict.translation_coverage:
            fields |= {"source_coverage": verdict.source_coverage, "translation_coverage": verdict.translation_coverage}
        if verdict.passed:
            return cls(verdict="agrees", inputs=verdict.compared, **fields)
        if verdict.verdict == UNVERIFIED:
            return cls(verdict="unverified", inputs=verdict.compared, reason=verdict.detail, **fields)
        row = cls(verdict="differs", inputs=verdict.compared, reason=verdict.detail, failure=verdict.verdict, **fields)
        row.input, row.expected, row.got = verdict.counterexample, verdict.expected, verdict.got
        row.at_edges = verdict.at_edges
        if verdict.at_test:
            row.agreed, row.line = verdict.at_test - 1, verdict.at_line
        return row

    @property
    def words(self) -> str:
        """The verdict as a phrase for people."""
        if self.input is not None and self.got != NOTHING:
            only = "only at the edges: " * self.at_edges
            return f"{only}{self.reason}: for {self.input}, expected {self.expected} but got {self.got}"
        sides = {"source": self.source_coverage, "translation": self.translation_coverage}
        known = {side: coverage for side, coverage in sides.items() if coverage}
        gaps = [
            f"{own.reached} of the {side}'s {own.branches} branches, but not {'; '.join(own.missed)}"
            for side, own in known.items()
            if own.missed
        ]
        if self.reason:
            return self.reason + f". They reached {', and '.join(gaps)}" * bool(
                gaps and self.reason.startswith(TOO_LITTLE)
            )
        reach = ", and ".join(gaps) or "every branch"
        return f"the same on {self.inputs} inputs" + f", which reached {reach}" * bool(known)


class Verification(Record):
    source_language: str
    target_language: str
    agrees: int
    differs: int
    differs_at_edges: int
    unverified: int
    seconds: float
    rows: list[ReportedVerdict]
