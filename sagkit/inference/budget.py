"""What a system may run, and how often."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.execution.settings import Execution
from sagkit.inference.config import MAX_ROUNDS
from sagkit.inference.feedback import PublicTests, RowTests
from sagkit.metrics.items import ScoredRow

USUAL_BUDGET = 8


def check_budget(candidates: int) -> None:
    if not 1 <= candidates <= MAX_ROUNDS:
        raise SagkitError(f"--budget must be from 1 to {MAX_ROUNDS}, not {candidates}.")


class Budget(NamedTuple):
    """Up to `candidates` for each row, each run against its public `tests`. They are repairs, unless it `resamples`."""

    candidates: int
    tests: PublicTests
    resamples: bool

    @classmethod
    def asked(
        cls,
        candidates: int | None,
        resample: bool,
        rows: Sequence[ScoredRow],
        language: str | None,
        execute: Execution | None,
    ) -> Self | None:
        if candidates is None:
            if resample:
                raise SagkitError("--resample goes with --budget. Add it, or leave this out.")
            return None
        check_budget(candidates)
        tests = RowTests(rows, language, execute or Execution(), public=True)
        needed = "databases" if language == "sql" else "public tests"
        if (lacking := sum(not tests.has_tests(row) for row in range(len(rows)))) == len(rows):
            raise SagkitError(f"A budget needs {needed}, and no row has any. Add them, or leave --budget out.")
        if lacking:
            warn(f"{lacking} of {len(rows)} rows have no {needed}, and are answered as if there were no budget.")
        return cls(candidates, tests, resample)

    @property
    def signature(self) -> str:
        return f"|ran:public_tests|budget:{self.candidates}|search:{'resample' if self.resamples else 'repair'}"
