"""The `verify` transform, which runs each row's draft or answers and records whether they are right."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.store import Store, job_store
from sagkit.data.readers.databases import with_database
from sagkit.data.schema.columns import DATABASE_COLUMNS, folded
from sagkit.data.schema.judgements import (
    HAS_ANSWER,
    NO_CODE,
    NO_DRAFT,
    UNVERIFIED,
    Judgement,
    judgement_columns,
    rows_by_source,
)
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import (
    DRAFT_VERDICT_COLUMNS,
    REVIEW_COLUMNS,
    TARGET_VERDICT_COLUMNS,
    Row,
    batches_of,
    column,
    each_row,
    has_answers,
    rows_of,
    with_columns,
)
from sagkit.data.yields import VerdictSummary, VerifySummary, summarize
from sagkit.execution.checks import NO_QUERY, Problem, Trial
from sagkit.execution.dataset_verifier import NO_CHECK, DatasetVerifier, has_tests
from sagkit.execution.differential.pair_tester import VERIFIABLE
from sagkit.execution.settings import Checking
from sagkit.languages.table import LANGUAGE_NAMES, LANGUAGES
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Outcome, Transform, shared_columns
from sagkit.transforms.shards import file_states, map_shards
from sagkit.transforms.voting import voted

# What `sag` writes in `draft_origin` for a row that has no draft.
NO_REPLY, SKIPPED, TOO_LONG = "failed", "skipped", "too long"
CUT_OFF, OVER_LIMIT = "the draft was cut off at the output limit", "the source is longer than the model's input limit"


def judge_drafts(verifier: DatasetVerifier, rows: Sequence[Row]) -> list[tuple[str | None, Judgement]]:
    """The program in each draft, with its verdict. One that was cut off shows only the length limit, and is not run."""
    problems = list(map(verifier.problem, rows))
    trials = {
        at: verifier.trial(problems[at], draft)
        for at, row in enumerate(rows)
        if (draft := row.get("draft") or "").strip() and not row.get("draft_cut")
    }
    results = verifier.judge(list(trials.values()), confirm=True)
    judged = {at: result.judgement for at, result in zip(trials, results, strict=True)}
    skipped = [at for at, row in enumerate(rows) if row.get("draft_origin") == SKIPPED]
    reasons = dict(zip(skipped, verifier.skip_reasons([problems[at] for at in skipped]), strict=True))

    def unjudged(number: int, row: Row) -> Judgement:
        missing = HAS_ANSWER if row["target"].strip() else NO_DRAFT
        was_asked = (origin := row.get("draft_origin")) == NO_REPLY or (origin and row.get("draft_model"))
        missing = NO_CODE if was_asked else OVER_LIMIT if origin == TOO_LONG else missing
        return Judgement(UNVERIFIED, reason=CUT_OFF if row.get("draft_cut") else reasons.get(number) or missing)

    return [
        (trials[at].code, judged[at]) if at in trials else (row.get("draft"), unjudged(at, row))
        for at, row in enumerate(rows)
    ]


def answers_of(row: Row) -> list[str]:
    """The target, and then the other references."""
    return list(dict.fromkeys(filter(str.strip, (row["target"], *(row.get("references") or ())))))


def _without_own_query(problem: Problem) -> Problem:
    """A query is judged by its row's answers, so an answer can only be seen to run."""
    return problem._replace(row=replace(problem.row, references=())) if problem.row.database else problem


def judge_answers(verifier: DatasetVerifier, rows: Sequence[Row]) -> list[dict[str, Judgement]]:
    answers, problems = list(map(answers_of, rows)), (_without_own_query(verifier.problem(row)) for row in rows)
    trials = [Trial(problem, code) for problem, own in zip(problems, answers, strict=True) for code in own]
    judged = (result.judgement for result in verifier.judge(trials, are_answers=True))
    return [dict(zip(own, islice(judged, len(own)), strict=True)) for own in answers]


def database_states(data: DatasetDict) -> list[object]:
    """The `file_states` of the databases that the rows name, on which their verdicts depend."""
    record, named = record_of(data), set[tuple[tuple[str, object], ...]]()
    for rows in data.values() if language_of(record) == "sql" else ():
        if names := [name for name in rows.column_names if folded(name) in DATABASE_COLUMNS]:
            named |= {tuple(cell for cell in row.items() if isinstance(cell[1], str)) for row in each_row(rows, names)}
    files = {with_database(dict(cells), record.get("database_folder")).get("database") for cells in named}
    return [file_states(file + suffix) for file in sorted(filter(None, files)) for suffix in ("", "-wal")]


class Verify(Transform, Checking):
    """Runs each row's `draft`, and adds `draft_verdict` with the check behind it and any counterexample.

    It uses the row's tests or database, and otherwise compares the draft with the running source. No row is removed.
    A `Sag` before it in a `Pipeline` samples again for the rows that fail.

    Args:
        answers: Whether to check the rows' own answers too, in `target_verdict` and `reference_verdicts`. By default
            they are checked only if the data has no drafts.
        vote: Whether an SQL query with no answer passes if most of its row's drafts, of three or more, give its result.
        by: "tests" or "source" allows only that check. With "auto", the source is run for a row that has no `tests`.
        ignore_edges: Whether a program passes if it differs from its source only on edge cases.
        allow_renaming: Whether a draft that agrees with its source may rename its function, leave out a length
            parameter, make it a method or add a function.
        seed: The seed of the generated inputs.
        examples: Calls that the sources are meant for, such as `mean([2, 5])`, besides a row's own `examples`.
        preconditions: What inputs must satisfy, such as `len(values) > 0`, besides a row's own `preconditions`.
        include_paths: Folders of headers that C++ sources include.
        class_path: Jars, and folders of classes or sources, that Java sources need.
        execution: The sandbox's limits.
    """

    name = "verify"
    needs = ("source", "target")
    adds = (*DRAFT_VERDICT_COLUMNS, *TARGET_VERDICT_COLUMNS, "reference_verdicts")
    paths = ("include_paths", "class_path")

    answers: bool | None = None
    vote: bool = False

    def verifier(self, data: DatasetDict, store: Store) -> DatasetVerifier:
        record = record_of(data)
        if (language := language_of(record)) is None:
            raise SagkitError(
                "verify needs the language of the answers. Add --language, such as python, or cpp:python for a "
                f"translation. The languages are {LANGUAGE_NAMES}."
            )
        return DatasetVerifier(record["source_language"], language, self, store, record.get("database_folder"))

    def check(self, data: DatasetDict) -> None:
        verifier = self.verifier(data, Store())
        if (record := record_of(data))["source_language"] == (language := record["target_language"]):
            warn(f"Both the sources and the answers are in {language}. To translate, give --language {language}:OTHER.")
        for batch in (batch for rows in data.values() for batch in batches_of(rows)):
            verifier.check_tools(list(map(verifier.problem, rows_of(batch))))

    def require_checks(self, data: DatasetDict) -> None:
        """Refuse data in which no program could pass."""
        verifier = self.verifier(data, Store())
        problems = (verifier.problem(row) for rows in data.values() for row in each_row(rows))
        if any(has_tests(problem) or problem.pair != NO_CHECK for problem in problems):
            return
        record, languages = record_of(data), ", ".join(VERIFIABLE)
        if self.by != "auto":
            advice = f"Check verify.by={self.by}, and --language."
        elif record["source_language"] in LANGUAGES:
            advice = f"A source and its translation can be compared only if each is in one of {languages}."
        else:
            advice = (
                "Tests must be in a column called `tests`, and --mode tests makes them from Python answers. To compare "
                "translations with their sources, name both languages, as in --language cpp:python."
            )
        raise SagkitError(
            f"Nothing can be verified: no row has tests, a database or a source that can be run. {advice}"
        )

    def skip_reasons(self, verifier: DatasetVerifier, problems: Sequence[Problem]) -> list[str]:
        """Why no draft could pass for each problem, or "" if one could."""
        return ["" if self.vote and why == NO_QUERY else why for why in verifier.skip_reasons(problems)]

    def _judged_drafts(
        self, verifier: DatasetVerifier, rows: Dataset, listed: Sequence[Row]
    ) -> tuple[list[str | None], list[Judgement]]:
        judged = judge_drafts(verifier, listed)
        programs, judgements = [code for code, _ in judged], [judgement for _, judgement in judged]
        for numbers in rows_by_source(rows) if self.vote else ():
            own = voted(
                verifier, listed[numbers[0]], [programs[at] for at in numbers], [judged[at][1] for at in numbers]
            )
            for at, judgement in zip(numbers, own, strict=True):
                judgements[at] = judgement
        return programs, judgements

    def _checks_answers(self, data: DatasetDict) -> bool:
        return "draft" not in shared_columns(data) if self.answers is None else self.answers

    def _of_shard(self, has_drafts: bool, answers: bool, shard: Shard, _: Tally) -> Dataset:
        with job_store() as store:
            return self._verified(self.verifier(shard.data, store), shard.rows, has_drafts, answers)

    def _verified(self, verifier: DatasetVerifier, rows: Dataset, has_drafts: bool, answers: bool) -> Dataset:
        listed, columns = rows_of(rows), dict[str, list[Any]]()
        if has_drafts:
            programs, judgements = self._judged_drafts(verifier, rows, listed)
            # Masks are positions in the draft as it was, and `accept` must store exactly what was run.
            changed = [code != row["draft"] for code, row in zip(programs, listed, strict=True)]
            for name in set(REVIEW_COLUMNS) & set(rows.column_names):
                columns[name] = [
                    None if is_new else cell for is_new, cell in zip(changed, column(rows, name), strict=True)
                ]
            columns |= {"draft": programs, **judgement_columns(judgements, "draft_")}
        if answers:
            judged = list(zip(listed, judge_answers(verifier, listed), strict=True))
            columns |= judgement_columns([own.get(row["target"]) for row, own in judged], "target_")
            columns["reference_verdicts"] = [
                [own[code].verdict if code in own else None for code in row.get("references") or ()]
                for row, own in judged
            ]
        return with_columns(rows, columns).select_columns(list(dict.fromkeys([*rows.column_names, *columns])))

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        has_drafts, answers = "draft" in shared_columns(data), self._checks_answers(data)
        if not (has_drafts or (answers and any(map(has_answers, data.values())))):
            lacking = "no drafts and no answers" if answers else "no drafts"
            raise SagkitError(f"There is nothing to verify: the rows have {lacking}. Put --mode sag first.")
        self.require_checks(data)
        work = partial(self._of_shard, has_drafts, answers)
        mapped = map_shards(
            self, data, work, lambda: (has_drafts, database_states(data)), by_source=has_drafts, uses_store=True
        )
        return DatasetDict({split: rows for split, rows, _ in mapped})

    def outcome(self, data: DatasetDict, dropped: Counter[str]) -> Outcome:
        result = self.apply(data, dropped)

        def by_split(side: str) -> dict[str, VerdictSummary]:
            return {str(split): summarize(rows, side, "the row has no answer") for split, rows in result.items()}

        drafts = by_split("draft") if "draft" in shared_columns(result) else {}
        summary = VerifySummary(
            drafts={split: own for split, own in drafts.items() if own.programs or split == "train"},
            answers=by_split("target") if self._checks_answers(result) else {},
        )
        return Outcome(result, summary)
