"""The test-time budget: how many candidates a row may run against its public tests and its source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.store import Store
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Execution
from sagkit.execution.source_verifier import SourceVerifier
from sagkit.execution.verifier import TestVerifier, Verifier, described
from sagkit.inference.config import MAX_ROUNDS, USUAL_BUDGET
from sagkit.inference.round_scores import scored_code
from sagkit.inference.traces import Trace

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

    def concluded(self, traces: list[Trace]) -> list[Trace]:
        """Give each row's trace its source's verdict, if that was run, and say how many answers are known to fail."""
        if isinstance(self.verifier, SourceVerifier):
            outcomes = self.verifier.outcomes([scored_code(trace.answer) for trace in traces])
            traces = [replace(trace, outcome=outcome) for trace, outcome in zip(traces, outcomes, strict=True)]
            counts = Counter(own.source.verdict for own in outcomes)
            edges = sum(own.source.at_edges for own in outcomes)
            (note if counts["agrees"] == len(traces) else warn)(
                f"Against their sources, {counts['agrees']} of {len(traces)} answer(s) agree, "
                f"{counts['differs']} differ ({edges} only at the edges) and {counts['unverified']} are unverified."
            )
        failing = sum(trace.passed is False for trace in traces)
        if failing and isinstance(self.verifier, SourceVerifier | TestVerifier):
            warn(f"{failing} of {len(traces)} answer(s) still fail their public tests.")
        return traces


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
        *,
        is_implied: bool = False,
    ) -> Budget | None:
        """Validate the options and return the budget for these rows, or None if none is asked for or implied."""
        if self.resample and self.repair:
            raise SagkitError("--resample and --repair are two ways to spend a budget. Leave one out.")
        search: AskedSearch = "resample" if self.resample else "repair" if self.repair else None
        if self.candidates is None and not (self.verify or is_implied):
            if search:
                raise SagkitError(f"--{search} goes with --budget. Add it, or leave this out.")
            return None
        check_budget(candidates := USUAL_BUDGET if self.candidates is None else self.candidates)
        language, execute = languages[1], execute or Execution()
        tests = TestVerifier(rows, language, execute, store, public=True)
        if self.verify:
            sources = SourceVerifier(rows, languages, tests, execute, store)
            if faults := described(rows, {row: why for row, why in enumerate(sources.skip_reasons) if why}):
                if not any(map(sources.has_tests, range(len(rows)))):
                    raise SagkitError(f"No source can be verified. Mend them, or leave out --verify.\n{faults}")
                warn(f"These sources cannot be verified, so only any public tests check their answers.\n{faults}")
            return Budget(candidates, sources, search)
        needed = "databases" if language == "sql" else "public tests"
        if (lacking := len(rows) - len(tests.tests)) == len(rows):
            raise SagkitError(f"A budget needs {needed}, and no row has any. Add them, or leave --budget out.")
        if lacking:
            warn(f"{lacking} of {len(rows)} rows have no {needed}, and are answered as if there were no budget.")
        return Budget(candidates, tests, search)
