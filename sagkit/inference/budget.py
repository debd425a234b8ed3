"""The test-time budget: how many candidates a row may run against its public tests and its source."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.store import Store
from sagkit.data.yields import commonest_skips
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Execution
from sagkit.execution.source_verifier import SourceVerifier
from sagkit.execution.verifier import TestVerifier, Verifier
from sagkit.inference.config import MAX_ROUNDS, USUAL_BUDGET

AskedSearch = Literal["resample", "repair"] | None


def check_budget(candidates: int) -> None:
    if not 1 <= candidates <= MAX_ROUNDS:
        raise SagkitError(f"--budget must be from 1 to {MAX_ROUNDS}, not {candidates}.")


class Budget(NamedTuple):
    """How many `candidates` of each row the `verifier` may run, and the `search` for them if a user chose one."""

    candidates: int
    verifier: Verifier
    search: AskedSearch = None

    @property
    def signature(self) -> str:
        return f"|ran:public_tests{'+source' * isinstance(self.verifier, SourceVerifier)}|budget:{self.candidates}"


class BudgetOptions(NamedTuple):
    """A user's `--budget`, `--resample`, `--repair` and `--verify`."""

    candidates: int | None = None
    resample: bool = False
    repair: bool = False
    verify: bool = False

    def budget(
        self,
        rows: Sequence[ScoredRow],
        languages: tuple[str | None, str | None],
        execute: Execution | None,
        store: Store,
    ) -> Budget | None:
        """Validate the options and return the budget for these rows, or None if they ask for none."""
        if self.resample and self.repair:
            raise SagkitError("--resample and --repair are two ways to spend a budget. Leave one out.")
        search: AskedSearch = "resample" if self.resample else "repair" if self.repair else None
        if self.candidates is None and not self.verify:
            if search:
                raise SagkitError(f"--{search} goes with --budget. Add it, or leave this out.")
            return None
        check_budget(candidates := USUAL_BUDGET if self.candidates is None else self.candidates)
        language, execute = languages[1], execute or Execution()
        tests = TestVerifier(rows, language, execute, store, public=True)
        sources = SourceVerifier(rows, languages, tests, execute, store) if self.verify else None
        if sources and (reasons := list(filter(None, sources.skip_reasons))):
            skipped = f"{len(reasons)} of {len(rows)} sources cannot be verified: {commonest_skips(reasons)}."
            if len(reasons) == len(rows) and not tests.tests:
                raise SagkitError(f"{skipped} Leave out --verify.")
            warn(skipped)
        verifier, needed = sources or tests, "databases" if language == "sql" else "public tests"
        if (lacking := sum(not verifier.has_tests(row) for row in range(len(rows)))) == len(rows):
            raise SagkitError(f"A budget needs {needed}, and no row has any. Add them, or leave --budget out.")
        if lacking:
            warn(f"{lacking} of {len(rows)} rows have no {needed}, and are answered as if there were no budget.")
        return Budget(candidates, verifier, search)
