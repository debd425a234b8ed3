"""Verifying translations at inference: by their rows' public tests, and then against their running sources."""

from collections.abc import Sequence
from dataclasses import replace

from sagkit.core.errors import SagkitError
from sagkit.core.store import Store
from sagkit.execution.checks import Checked, Trial
from sagkit.execution.dataset_verifier import DatasetVerifier
from sagkit.execution.differential.pair_tester import VERIFIABLE
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Checking, Execution
from sagkit.execution.verdicts import UNVERIFIED, Verdict
from sagkit.execution.verifier import Verifier


def _for_search(result: Checked, code: str) -> Verdict:
    """Agreement on too few inputs ends a search as a pass does, since it shows nothing to mend."""
    verdict = result.verdict
    if not code.strip():
        return Verdict("compile_error", verdict.detail)
    if verdict.passed or (verdict.verdict == UNVERIFIED and verdict.compared):
        return Verdict("passed", ", but ".join(filter(None, [f"it agrees with {result.check}", verdict.detail])))
    return replace(verdict, detail=ReportedVerdict.of(verdict).words, counterexample="")


class SourceVerifier:
    """A `Verifier` that reads only the rows' sources, once a program has passed whatever `tests` its row has.

    A difference on edge cases alone is a pass. `skip_reasons` says why each source cannot be run, or is "".
    """

    def __init__(
        self,
        rows: Sequence[ScoredRow],
        languages: tuple[str | None, str | None],
        tests: Verifier,
        execution: Execution,
        store: Store,
    ) -> None:
        source, target = languages
        if source == target or not (target and {source, target} <= set(VERIFIABLE)):
            raise SagkitError(
                f"--verify runs each source, so it needs a translation between two of {', '.join(VERIFIABLE)}. If this "
                "is one, name both languages, as in --language cpp:python."
            )
        self._rows, self._tests = rows, tests
        self._sources = DatasetVerifier(source, target, Checking(ignore_edges=True, execution=execution), store)
        self._problems = [self._sources.problem({"source": row.source}) for row in rows]
        self._sources.check_tools(self._problems)
        self.skip_reasons = self._sources.skip_reasons(self._problems)

    def has_tests(self, row: int) -> bool:
        return self._tests.has_tests(row) or not self.skip_reasons[row]

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        verdicts = self._tests.verify(answers)
        trials = {
            at: Trial(self._problems[row], self._rows[row].program(code))
            for at, ((row, code), verdict) in enumerate(zip(answers, verdicts, strict=True))
            if not self.skip_reasons[row] and (verdict is None or verdict.passed)
        }
        for (at, trial), result in zip(trials.items(), self._sources.judge(list(trials.values())), strict=True):
            verdicts[at] = replace(_for_search(result, trial.code), is_later_check=verdicts[at] is not None)
        return verdicts
