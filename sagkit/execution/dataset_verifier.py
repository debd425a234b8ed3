"""Judging programs for a dataset's rows by the best check that each row has: its tests, its database or its source."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import progress_lines, warn
from sagkit.core.store import Store
from sagkit.data.readers.databases import with_database
from sagkit.data.schema.columns import folded
from sagkit.data.schema.judgements import NO_CODE
from sagkit.data.schema.text import label_of
from sagkit.execution.checks import (
    ONLY_EXAMPLES,
    THE_SOURCE,
    Checked,
    Problem,
    SourceCheck,
    TestCheck,
    Trial,
    against_answer,
    against_source,
)
from sagkit.execution.differential.calls.context import Context, checked_search_path
from sagkit.execution.differential.inputs.specification import check_specification, doctest_examples
from sagkit.execution.differential.pair_tester import VERIFIABLE, changed_interface
from sagkit.execution.differential.rows import PairRow, source_row
from sagkit.execution.differential.tester import own_digest, worse
from sagkit.execution.judging.tests import Tests
from sagkit.execution.rows import ScoredRow, scored_row
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Checking
from sagkit.execution.verdicts import Verdict, unverified
from sagkit.execution.verifier import on_main_process
from sagkit.languages.demonstrations import without_demonstration
from sagkit.languages.equivalence import same_program
from sagkit.languages.faults import syntax_error
from sagkit.languages.replies import extract_code
from sagkit.languages.table import LANGUAGES

T = TypeVar("T")
SYNTAX = "syntax"
NO_CHECK = "the row has no tests, and no source that can be run"
_STREAM_TEST = re.compile(r"""[{,] ?['"]input['"]:""")
_UNCHECKED = Checked(Verdict("passed"))


def has_tests(problem: Problem) -> bool:
    return bool(problem.row.tests or problem.row.public_tests or problem.row.database)


class DatasetVerifier:
    """Judges programs by their rows' tests or database, or else against the running source.

    Public tests are always run too. A row that cannot be judged gets an unverified verdict, and never an error.
    `databases` is the folder in which SQL rows name their databases.
    """

    def __init__(
        self, source: str | None, target: str, settings: Checking, store: Store, databases: str | None = None
    ) -> None:
        check_specification(settings.examples, settings.preconditions, "The options")
        self._source, self._target, self._settings = source or "", target, settings
        self._store, self._probes, self._databases = store, Store(), databases
        self._context = Context(search_path=checked_search_path([*settings.include_paths, *settings.class_path]))
        self._sources = SourceCheck(self._source, target, settings, self._context)
        self._answers = SourceCheck(target, target, settings, self._context)

    @cached_property
    def _toolchain(self) -> Toolchain:
        return Toolchain(self._target, self._settings.execution)

    def _pair(self, values: Mapping[str, Any]) -> PairRow | str:
        settings, own = self._settings, label_of(values.get("source_language"))
        if settings.by == "tests" or not {self._source, self._target} <= set(VERIFIABLE):
            return NO_CHECK
        if own in LANGUAGES and own != self._source:
            return f"the source is in {own}, and not in {self._source}. Check --language {self._source}:{self._target}"
        try:
            row = source_row("", values["source"].replace("\r\n", "\n"), values, self._source, "")
        except SagkitError as error:
            return f"the row's examples or preconditions cannot be read{error}"
        return row._replace(
            examples=(*row.examples, *settings.examples), preconditions=(*row.preconditions, *settings.preconditions)
        )

    def problem(self, row: Mapping[str, Any]) -> Problem:
        """Read a row. Rows that differ only in their ids and drafts are one problem."""
        values = {folded(name): value for name, value in row.items()}
        values = with_database(values, self._databases) if self._target == "sql" else values | {"database": ""}
        scored = replace(scored_row("", values, prediction_keys=()), id="", group="", task_id="", samples=())
        if self._settings.by == "source":
            scored = replace(scored, tests=None, public_tests=None, database="")
        has_file = os.path.isfile(scored.database)  # noqa: PTH113 (Path.is_file raises for a very long name)
        state = Tests(database=scored.database).database_state() if has_file else ()
        return Problem(scored, self._pair(values), state, self._answer(scored, values.get("target")))

    def _answer(self, row: ScoredRow, target: str | None) -> PairRow | None:
        has_only_doctests = ">>>" in row.source and row.tests and row.tests == row.public_tests and not row.code_prefix
        if not (target and has_only_doctests and (self._settings.by, self._target) == ("auto", "python")):
            return None
        return source_row("", target, {"examples": doctest_examples(row.source)}, "python", "")

    def trial(self, problem: Problem, draft: str) -> Trial:
        """The program in a draft, which may be a chat model's whole reply. Functions lose their example calls."""
        row, pair = problem.row, problem.pair
        code, tests = extract_code(draft, self._target, row.source), f"{row.tests or ''} {row.public_tests or ''}"
        if row.tests or row.public_tests:
            is_called = not (row.code_suffix or _STREAM_TEST.search(tests))
        else:
            is_called = isinstance(pair, PairRow) and not pair.is_program
        return Trial(problem, without_demonstration(code, self._target, f"{row.source} {tests}") if is_called else code)

    def check_tools(self, problems: Sequence[Problem]) -> None:
        """Raise an error if these problems need a sandbox or a compiler that does not work here."""
        if any(isinstance(problem.pair, PairRow) and not problem.row.tests for problem in problems):
            assert self._sources.tester
        elif any(map(has_tests, problems)):
            assert self._toolchain

    def _test_checks(self, problems: Sequence[Problem]) -> list[TestCheck]:
        """The tests, and then the public tests."""
        kinds = (False, True) if any(map(has_tests, problems)) else ()
        return [TestCheck(problems, self._toolchain, self._probes, public=public) for public in kinds]

    def _skip_reasons(self, problems: Sequence[Problem]) -> list[str]:
        checks = self._test_checks(problems)
        untested = {at: own for at, own in enumerate(problems) if not any(check.can_pass(at) for check in checks)}
        reasons = [""] * len(problems)
        for at, why in self._sources.skip_reasons(untested).items():
            reasons[at] = why and next((check.faults[at] for check in checks if at in check.faults), why)
        shown = {at: Problem(own.row, own.answer) for at, own in enumerate(problems) if own.answer and not reasons[at]}
        for at, why in self._answers.skip_reasons(shown).items():
            reasons[at] = why and f"{ONLY_EXAMPLES}: {why}"
        return reasons

    def _judge(self, trials: Sequence[Trial]) -> list[Checked]:
        results, checks = [_UNCHECKED] * len(trials), self._test_checks([trial.problem for trial in trials])

        def passing() -> dict[int, Trial]:
            return {at: trial for at, trial in enumerate(trials) if results[at].verdict.passed}

        for check in checks:
            for at, result in check.judge({at: trial.code for at, trial in passing().items()}).items():
                results[at] = results[at].then(result)
        shown = {
            at: Trial(Problem(problem.row, problem.answer), code)
            for at, (problem, code) in passing().items()
            if problem.answer and code != problem.answer.source
        }
        for at, verdict in self._answers.judge(shown).items():
            results[at] = results[at].then(against_answer(verdict))
        untested = {at: trial for at, trial in passing().items() if not (checks and checks[0].can_pass(at))}
        # Public tests are the whole check if no translation could agree with the source.
        skipped = self._sources.skip_reasons({at: trial.problem for at, trial in untested.items() if results[at].check})
        for at, verdict in self._sources.judge(
            {at: own for at, own in untested.items() if not skipped.get(at)}
        ).items():
            results[at] = results[at].then(against_source(verdict))
        unchecked = {at: trial for at, trial in enumerate(trials) if results[at] is _UNCHECKED}
        reasons = self._skip_reasons([trial.problem for trial in unchecked.values()])
        for (at, (problem, code)), why in zip(unchecked.items(), reasons, strict=True):
            error = syntax_error(problem.row.program(code), self._target)
            results[at] = Checked(Verdict("compile_error", error), SYNTAX) if error else Checked(unverified(why))
        return results

    def _held_out(self, trials: Sequence[Trial]) -> list[Verdict]:
        return list(self._sources.judge(dict(enumerate(trials)), held_out=True).values())

    @cached_property
    def _scope(self) -> tuple[object, ...]:
        files = (file for path in self._context.search_path for file in (path, *path.rglob("*")) if file.is_file())
        versions = sorted((str(file), file.stat().st_mtime_ns) for file in files)
        limits = self._settings.execution.model_dump(exclude={"jobs"})
        return self._source, self._target, self._settings.seed, limits, versions, own_digest()

    def _cached(
        self, kind: type[T], work: Callable[[Any], list[T]], keys: Sequence[Any], lost: Callable[[str], T]
    ) -> list[T]:
        """`work`'s result for each key. If sagkit itself fails on one, that one is `lost`, and the others are not."""

        def isolated(some: Sequence[Any]) -> list[T]:
            try:
                return work(some)
            except (SagkitError, OSError):
                raise
            except Exception as error:
                # The error has cancelled the toolchains' work, so they are made again.
                vars(self).pop("_toolchain", None)
                for check in (self._sources, self._answers):
                    vars(check).pop("tester", None)
                if half := len(some) // 2:
                    return isolated(some[:half]) + isolated(some[half:])
                warn(why := f"sagkit could not check a row: {type(error).__name__}: {reason(error)}")
                return [lost(why)]

        advance = progress_lines("checking", len(keys))

        def counted(some: Sequence[Any]) -> list[T]:
            results = isolated(some)
            advance(len(some))
            return results

        return on_main_process(partial(self._store.table(kind, self._scope).get, keys, counted))

    def skip_reasons(self, problems: Sequence[Problem]) -> list[str]:
        """Why no program could pass for each problem, or "" if one could."""
        return self._cached(str, self._skip_reasons, problems, str)

    def _by_settings(self, trial: Trial, result: Checked, is_answer: bool) -> Checked:
        """The result once the settings on edge cases and names are applied. Only the source's check has either."""
        verdict, settings = result.verdict, self._settings
        if verdict.at_edges and settings.ignore_edges:
            result = Checked(Verdict("passed", compared=verdict.compared), f"{result.check}, apart from edge cases")
        if is_answer or not (result.verdict.passed and verdict.compared):
            return result
        source, languages = trial.problem.row.source, (self._source, self._target)
        if self._source == self._target and same_program(source, trial.code, self._target):
            return Checked(unverified("the draft is a copy of its source"), result.check)
        change = "" if settings.allow_renaming else changed_interface(source, trial.code, languages)
        return (
            Checked(unverified(f"it agrees, but {change}. See verify.allow_renaming"), result.check)
            if change
            else result
        )

    def judge(self, trials: Sequence[Trial], *, confirm: bool = False, are_answers: bool = False) -> list[Checked]:
        """The verdict on each program. With `confirm`, one that agrees with its source must do so on new inputs too.

        A draft must keep its source's interface, but a dataset's own answers need not.
        """
        written = [trial for trial in trials if trial.code.strip()]
        found = iter(self._cached(Checked, self._judge, written, lambda why: Checked(unverified(why))))
        results = [next(found) if trial.code.strip() else Checked(unverified(NO_CODE)) for trial in trials]
        verdicts = (self._by_settings(*own, are_answers).verdict for own in zip(trials, results, strict=True))
        agreeing = [at for at, verdict in enumerate(verdicts) if confirm and verdict.passed and verdict.compared]
        again = self._cached(Verdict, self._held_out, [trials[at] for at in agreeing], unverified)
        for at, second in zip(agreeing, again, strict=True):
            first, check = results[at]
            both = against_source(replace(worse(first, second), compared=first.compared + second.compared))
            results[at] = Checked(both.verdict, check.partition(THE_SOURCE)[0] + both.check)
        return [self._by_settings(*own, are_answers) for own in zip(trials, results, strict=True)]


class SearchVerifier(NamedTuple):
    """A `Verifier` for a search among drafts, whose rows are `problems` that can all be judged."""

    verifier: DatasetVerifier
    problems: Sequence[Problem]

    def has_tests(self, row: int) -> bool:
        return True

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        trials = [self.verifier.trial(self.problems[row], draft) for row, draft in answers]
        return [result.verdict for result in self.verifier.judge(trials)]
