"""The test-time budget: how many candidates a row may run against its public tests."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.store import Store
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Execution
from sagkit.execution.verifier import TestVerifier, Verifier
from sagkit.inference.config import MAX_ROUNDS


def check_budget(candidates: int) -> None:
    if not 1 <= candidates <= MAX_ROUNDS:
        raise SagkitError(f"--budget must be from 1 to {MAX_ROUNDS}, not {candidates}.")


class Budget(NamedTuple):
    """How many `candidates` of each row the `verifier` may run. With `resample` they are samples, not repairs."""

    candidates: int
    verifier: Verifier
    resample: bool = False

    @classmethod
    def asked(
        cls,
        candidates: int | None,
        resample: bool,
        rows: Sequence[ScoredRow],
        language: str | None,
        execute: Execution | None,
        store: Store,
    ) -> Self | None:
        """Validate a user's options and return a budget that runs the rows' public tests, or None for no budget."""
        if candidates is None:
            if resample:
                raise SagkitError("--resample goes with --budget. Add it, or leave this out.")
            return None
        check_budget(candidates)
        verifier = TestVerifier(rows, language, execute or Execution(), store, public=True)
        needed = "databases" if language == "sql" else "public tests"
        if (lacking := sum(not verifier.has_tests(row) for row in range(len(rows)))) == len(rows):
            raise SagkitError(f"A budget needs {needed}, and no row has any. Add them, or leave --budget out.")
        if lacking:
            warn(f"{lacking} of {len(rows)} rows have no {needed}, and are answered as if there were no budget.")
        return cls(candidates, verifier, resample)
