"""What verification finds."""

from collections.abc import Sequence
from typing import Literal

from sagkit.core.records import Record

AGREES, DIFFERS, UNVERIFIED = "agrees", "differs", "unverified"
NOTHING, _SHOWN_CHARACTERS = "nothing", 300


class Finding(Record):
    """A `verdict` from so many `inputs`, with its `reason` unless they agree.

    Where they differ, the source gave `expected` for `input`, and the translation gave `got`. `failure` is then one of
    the judge's verdicts, at a `line` if that is known, after so many inputs `agreed`.
    """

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

    @property
    def words(self) -> str:
        is_shown = self.input is not None and self.got != NOTHING
        shown = f": for {self.input}, expected {self.expected} but got {self.got}" * is_shown
        return f"{self.reason}{shown}" if self.reason else f"the same on {self.inputs} inputs"


class Verification(Record):
    source_language: str
    target_language: str
    agrees: int
    differs: int
    unverified: int
    seconds: float
    rows: list[Finding]


def unverified(reason: str, inputs: int = 0) -> Finding:
    return Finding(verdict="unverified", inputs=inputs, reason=reason)


def differing(reason: str, failure: str, inputs: int, given: str, expected: str, got: str) -> Finding:
    expected, got = expected[:_SHOWN_CHARACTERS], got[:_SHOWN_CHARACTERS]
    return Finding(
        verdict="differs", inputs=inputs, reason=reason, input=given, expected=expected, got=got, failure=failure
    )


def agreeing(results: Sequence[str], least: int) -> Finding:
    """The verdict where no input told them apart. `results` are what the source did on each."""
    if len(results) < least:
        return unverified(f"only {len(results)} input(s) could be compared", len(results))
    if len(set(results)) < 2:
        return unverified("every input gives one result", len(results))
    return Finding(verdict="agrees", inputs=len(results))


def combined(findings: Sequence[Finding]) -> Finding:
    """Of several functions, the worst."""
    worst = min(findings, key=lambda one: (DIFFERS, UNVERIFIED, AGREES).index(one.verdict))
    return worst.model_copy(update={"inputs": sum(one.inputs for one in findings)})
