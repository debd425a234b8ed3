"""Verifying translations at inference: by their rows' public tests, and then against their running sources."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.store import Store
from sagkit.execution.checks import Trial
from sagkit.execution.dataset_verifier import DatasetVerifier
from sagkit.execution.differential.pair_tester import VERIFIABLE
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Checking, Execution
from sagkit.execution.verdicts import Verdict, unverified
from sagkit.execution.verifier import Verifier


class Outcome(NamedTuple):
    """What each check says of a program. `passed_public_tests` is None if its row has none."""

    passed_public_tests: bool | None
    source: ReportedVerdict


def _for_search(verdict: Verdict, code: str) -> Verdict:
    """A search also ends at a difference on edge cases alone, and at agreement on too few inputs."""
    if not code.strip():
        return Verdict("compile_error", verdict.detail)
    words = ReportedVerdict.of(verdict).words
    if verdict.passed or verdict.at_edges or verdict.agrees_so_far:
        caveat = "" if verdict.passed else "but it differs " if verdict.at_edges else "but it is unverified, as "
        return Verdict("passed", caveat + words)
    return replace(verdict, detail=words, counterexample="")


class SourceVerifier:
    """A `Verifier` that reads only the rows' sources, once a program has passed whatever `tests` its row has.

    `skip_reasons` says why each source cannot be run, or is "".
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
        self._sources = DatasetVerifier(source, target, Checking(execution=execution), store)
        self._problems = [self._sources.problem({"source": row.source}) for row in rows]
        self._sources.check_tools(self._problems)
        self.skip_reasons = self._sources.skip_reasons(self._problems)

    def has_tests(self, row: int) -> bool:
        return self._tests.has_tests(row) or not self.skip_reasons[row]

    def _compared(self, answers: Sequence[tuple[int, str]]) -> list[Verdict]:
        trials = [Trial(self._problems[row], self._rows[row].program(code)) for row, code in answers]
        return [result.verdict for result in self._sources.judge(trials)]

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        verdicts = self._tests.verify(answers)
        passing = [at for at, verdict in enumerate(verdicts) if verdict is None or verdict.passed]
        asked = {at: answers[at] for at in passing if not self.skip_reasons[answers[at][0]]}
        for (at, (_, code)), verdict in zip(asked.items(), self._compared(list(asked.values())), strict=True):
            verdicts[at] = replace(_for_search(verdict, code), is_later_check=verdicts[at] is not None)
        return verdicts

    def outcomes(self, programs: Sequence[str]) -> list[Outcome]:
        """Both checks of one program for each row, with no difference overlooked."""
        answers = list(enumerate(programs))
        compared = iter(self._compared([(row, code) for row, code in answers if not self.skip_reasons[row]]))
        return [
            Outcome(tested.passed if tested else None, ReportedVerdict.of(unverified(why) if why else next(compared)))
            for tested, why in zip(self._tests.verify(answers), self.skip_reasons, strict=True)
        ]
