"""The ways to check a program for a dataset's row: by the row's tests, and against its running source."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sagkit.core.store import Store
from sagkit.data.schema.judgements import EDGE_CASE, FAILED, PASSED, UNVERIFIED, Judgement
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.pair_tester import PairTester
from sagkit.execution.differential.report import NOTHING
from sagkit.execution.differential.rows import PairRow
from sagkit.execution.judging.tampering import names_in_code, tampering
from sagkit.execution.rows import ScoredRow
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Checking
from sagkit.execution.verdicts import MAX_QUOTED_CHARACTERS, Verdict, unverified
from sagkit.execution.verifier import TestVerifier
from sagkit.languages.reply_programs import defined_names

UNTOLD_NAME = "the tests call a function by a name that the source does not give"
NEEDS_LIBRARY = "the program imports a library that is not installed, or needs --library"
NO_QUERY = "the row has no answer whose result could be compared"
ONLY_EXAMPLES = "the source shows every test, and the row's answer cannot be compared with a draft"
UNLIKE_ANSWER = "it passes the examples that it was shown, but differs from the row's answer"
THE_SOURCE = "the source"
_UNDEFINED = re.compile(r"(\w+)'? is not defined")


class Problem(NamedTuple):
    """All of a row that decides its verdicts.

    It has its source as a `pair`, or else the reason why that is not run. It has its `answer` if a draft must also
    agree with that, because the source shows the model every test.
    """

    row: ScoredRow
    pair: PairRow | str
    database_state: Sequence[tuple[int, ...]] = ()
    answer: PairRow | None = None


class Trial(NamedTuple):
    problem: Problem
    code: str


class Checked(NamedTuple):
    """A verdict, and the `check` that it rests on."""

    verdict: Verdict
    check: str = ""

    @property
    def judgement(self) -> Judgement:
        verdict = self.verdict
        if verdict.passed or verdict.verdict == UNVERIFIED:
            return Judgement(PASSED if verdict.passed else UNVERIFIED, self.check, reason=verdict.detail)
        shown = verdict.counterexample if verdict.got != NOTHING else ""
        if shown and (verdict.expected or verdict.got):
            shown = f"for {shown.strip()}, expected {verdict.expected}" + (verdict.got and f" but got {verdict.got}")
        failure = EDGE_CASE if verdict.at_edges else verdict.verdict
        return Judgement(FAILED, self.check, failure, verdict.detail or failure.replace("_", " "), shown)

    def then(self, other: "Checked") -> "Checked":
        """The result of a further check, after this one has passed."""
        return Checked(other.verdict, " and ".join(filter(None, [self.check, other.check])))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def against_source(verdict: Verdict) -> Checked:
    return Checked(verdict, f"{THE_SOURCE} on {_counted(verdict.compared, 'input')}" if verdict.compared else "")


def against_answer(verdict: Verdict) -> Checked:
    """An answer does more than its docstring asks for, so a difference from it leaves a draft in doubt."""
    if verdict.passed or verdict.at_edges:
        return Checked(Verdict("passed"), "the answer" + ", except on edge cases" * verdict.at_edges)
    if verdict.verdict == UNVERIFIED:
        return Checked(unverified(f"{ONLY_EXAMPLES}: {verdict.detail}"))
    shown = Checked(verdict).judgement
    return Checked(unverified(": ".join(filter(None, [UNLIKE_ANSWER, shown.reason, shown.counterexample]))))


def _lacks_untold_name(row: ScoredRow, code: str, verdict: Verdict) -> bool:
    names = {row.entry_point, *_UNDEFINED.findall(verdict.detail), *defined_names("".join(row.references[:1]))} - {""}
    called = names & {*re.findall(r"\w+", f"{row.tests} {row.public_tests}"), row.entry_point}
    lacking = called - set(re.findall(r"\w+", code))
    return not all(names_in_code(f"{row.source} {row.code_prefix}", name) for name in lacking)


class TestCheck:
    """The tests, or else the `public` tests, of some numbered problems. `faults` has those that cannot judge."""

    __test__ = False

    def __init__(self, problems: Sequence[Problem], toolchain: Toolchain, probes: Store, *, public: bool) -> None:
        self._rows, self._is_public = [problem.row for problem in problems], public
        self._only_runs = public and toolchain.language == "sql"
        if public:  # What has been judged by the same tests, or by a query's result, is not run again.
            self._rows = [
                replace(row, public_tests=None, database="")
                if (row.references and row.database if self._only_runs else row.public_tests == row.tests)
                else row
                for row in self._rows
            ]
        self._verifier = TestVerifier(
            self._rows, toolchain.language, toolchain.settings, probes, public=public, toolchain=toolchain
        )
        self.faults = {at: f"the row's tests cannot judge: {fault}" for at, fault in self._verifier.faults.items()}
        if self._only_runs:
            self.faults |= dict.fromkeys(self._verifier.tests, NO_QUERY)

    def can_pass(self, number: int) -> bool:
        return self._verifier.has_tests(number) and not self._only_runs

    def _checked(self, number: int, code: str, verdict: Verdict) -> Checked:
        """A failure that is no fault of the program leaves it unverified."""
        tests, row = self._verifier.tests[number], self._rows[number]
        task, language = "\n".join([row.source, row.code_prefix, *row.references]), self._verifier.toolchain.language
        if verdict.passed and self._only_runs:
            verdict = unverified(NO_QUERY)
        elif verdict.passed:
            if tests.assertions and (deed := tampering(code, language, "\n".join(tests.assertions), task)):
                verdict = unverified(f"the program could pass its tests without doing its task: it {deed}")
        elif verdict.detail.startswith("ModuleNotFoundError"):
            verdict = unverified(f"{NEEDS_LIBRARY}: {verdict.detail}")
        elif verdict.verdict != "compile_error" and _lacks_untold_name(row, code, verdict):
            verdict = unverified(UNTOLD_NAME)
        elif verdict.at_test and verdict.at_test <= len(tests.streams):
            verdict = replace(verdict, expected=repr(tests.streams[verdict.at_test - 1][1][:MAX_QUOTED_CHARACTERS]))
        # One test may be a script of many assertions.
        count = len(tests.streams) + sum(len(re.findall(r"\bassert", test)) or 1 for test in tests.assertions)
        return Checked(
            verdict, "the database" if tests.database else _counted(count, "public " * self._is_public + "test")
        )

    def judge(self, programs: Mapping[int, str]) -> dict[int, Checked]:
        """The result for each of the programs whose problem has such tests."""
        verdicts = zip(programs.items(), self._verifier.verify(list(programs.items())), strict=True)
        return {at: self._checked(at, code, verdict) for (at, code), verdict in verdicts if verdict}


class SourceCheck:
    """Differential testing against the sources of numbered problems. The toolchains start on first use."""

    def __init__(self, source: str, target: str, settings: Checking, context: Context) -> None:
        self._arguments = source, target, settings.execution, settings.seed, context

    @cached_property
    def tester(self) -> PairTester:
        return PairTester(*self._arguments)

    def skip_reasons(self, problems: Mapping[int, Problem]) -> dict[int, str]:
        """Why no translation could agree with each source, or "" if one could."""
        pairs = {at: problem.pair for at, problem in problems.items()}
        rows = {at: pair for at, pair in pairs.items() if isinstance(pair, PairRow)}
        best = dict(zip(rows, self.tester.best_possible(list(rows.values())) if rows else (), strict=True))
        return {at: pair if isinstance(pair, str) else best[at].detail for at, pair in pairs.items()}

    def judge(self, trials: Mapping[int, Trial], *, held_out: bool = False) -> dict[int, Verdict]:
        """The verdict on each of the programs whose source may be run."""
        rows = {
            at: problem.pair._replace(prediction=code)
            for at, (problem, code) in trials.items()
            if isinstance(problem.pair, PairRow)
        }
        verdicts = self.tester.compare(list(rows.values()), held_out=held_out) if rows else []
        return {at: verdict.overall for at, verdict in zip(rows, verdicts, strict=True)}
