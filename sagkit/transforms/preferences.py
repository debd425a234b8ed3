"""Preference pairs: a passing answer or draft of a source, and a draft that is shown to be wrong."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from datasets import Dataset

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.core.store import Store
from sagkit.data.schema.judgements import EDGE_CASE, FAILED, PASSED, Judgement, judged_drafts, rows_by_source
from sagkit.data.schema.record import DatasetRecord
from sagkit.data.schema.rows import Row, rows_of
from sagkit.execution.checks import NEEDS_LIBRARY, UNTOLD_NAME
from sagkit.execution.dataset_verifier import NO_CHECK, SYNTAX, DatasetVerifier
from sagkit.execution.rows import scored_row
from sagkit.execution.settings import Checking, Execution
from sagkit.languages.equivalence import is_reference
from sagkit.languages.replies import extract_code
from sagkit.languages.syntax import parses
from sagkit.transforms.verify import answers_of, judge_answers, judge_drafts

_UNPROVEN = "have no tests that could show the draft wrong"
_UNVERIFIED = {
    NO_CHECK: _UNPROVEN,
    NEEDS_LIBRARY: "import a library that needs --library",
    UNTOLD_NAME: "lack a function name that their source does not give",
}
_HOW_TO_GET_TESTS = (
    "Give those rows a `tests` column, or for SQL a `database`. `sagkit augment --mode verify` compares translations "
    "with their sources, and `--mode tests` makes tests from Python answers."
)
# Data that names no language is read as Python if this share of its answers parse as Python.
_PYTHON_SHARE = 0.9


class Preference(NamedTuple):
    source: str
    chosen: str
    rejected: str


def _guessed_language(rows: Sequence[Row]) -> str | None:
    scored = [scored_row(f"The row {row['id']!r}", row) for row in rows]
    if all(row.database or "db_id" in given for row, given in zip(scored, rows, strict=True)):
        return "sql"
    tests = [test for row in scored for test in row.tests or row.public_tests or ()]
    parsed = parses((row.program(row.references[0]) for row in scored if row.references), "python")
    is_python = (tests and all(isinstance(test, str) for test in tests)) or sum(parsed) >= _PYTHON_SHARE * len(rows)
    return "python" if is_python else None


def _needs_no_run(row: Row, language: str | None) -> str:
    """Why a draft that has no verdict cannot be rejected, if that shows without running it."""
    if not (draft := extract_code(row.get("draft") or "", language, row["source"])).strip():
        return "are empty"
    if row.get("draft_cut"):
        return "were cut off"
    return "equal a reference" if is_reference(draft, answers_of(row), language) else ""


def _why_not_rejected(judgement: Judgement) -> str:
    if judgement.verdict == FAILED:
        return "differ only on edge cases" if judgement.failure == EDGE_CASE else ""
    if judgement.passed:
        return "pass their tests" if "test" in judgement.check else "are right"
    return _UNVERIFIED.get(judgement.reason.partition(":")[0], "could not be verified")


def _known_verdicts(row: Row) -> dict[str, str]:
    """Those that `verify` and `accept` gave the row's answers."""
    verdicts = dict(zip(row["references"], row.get("reference_verdicts") or (), strict=False))
    verdicts |= {row["target"]: row.get("target_verdict")}
    verdicts |= {draft.code: PASSED for draft in judged_drafts(row) if draft.judgement.passed}
    return {code: verdict for code, verdict in verdicts.items() if verdict}


class _Source(NamedTuple):
    """A source's first row, and the drafts of all its rows with their verdicts."""

    row: Row
    drafts: list[tuple[str, Judgement]]

    @property
    def rejected(self) -> list[tuple[str, Judgement]]:
        return [(code, judgement) for code, judgement in self.drafts if not _why_not_rejected(judgement)]


def _sources(
    split: Dataset, language: str | None, verifier: DatasetVerifier | None, left_out: Counter[str]
) -> list[_Source]:
    """Drafts that have no verdict yet are run."""
    rows, unjudged = rows_of(split), []
    drafts = [[(own.code, own.judgement) for own in judged_drafts(row)] for row in rows]
    for at, row in enumerate(rows):
        if not drafts[at] or (row.get("draft") and not row.get("draft_verdict")):
            if why := _needs_no_run(row, language) or ("" if verifier else _UNPROVEN):
                left_out[why] += 1
            else:
                unjudged.append(at)
    if verifier:
        for at, (_, judgement) in zip(unjudged, judge_drafts(verifier, [rows[at] for at in unjudged]), strict=True):
            drafts[at].append((rows[at]["draft"] or "", judgement))
    left_out.update(filter(None, (_why_not_rejected(judgement) for own in drafts for _, judgement in own)))
    return [_Source(rows[own[0]], [draft for at in own for draft in drafts[at]]) for own in rows_by_source(split)]


def _answer_verdicts(rows: Sequence[Row], verifier: DatasetVerifier | None) -> list[dict[str, str]]:
    """Answers that have no verdict yet are run."""
    verdicts = list(map(_known_verdicts, rows))
    unknown = [at for at, row in enumerate(rows) if set(answers_of(row)) - verdicts[at].keys()]
    if verifier:
        for at, judged in zip(unknown, judge_answers(verifier, [rows[at] for at in unknown]), strict=True):
            verdicts[at] = {code: judgement.verdict for code, judgement in judged.items()} | verdicts[at]
    return verdicts


def preferences(split: Dataset, record: DatasetRecord, named: str | None, execute: Execution) -> list[Preference]:
    """The distinct pairs of each source. `named` is the answers' language, if it is known."""
    if not {"draft", "judged_drafts"} & set(split.column_names):
        raise SagkitError("A preference needs a draft to reject. Make some with `sagkit augment --mode sag`.")
    verifier, left_out, pairs = None, Counter[str](), []
    if language := named or _guessed_language(rows_of(split)):
        # A source is run only for data that has been through `verify`, since that needs the source's compiler.
        is_verified = {"draft_verdict", "judged_drafts"} & set(split.column_names)
        source, databases = record["source_language"] if is_verified else None, record.get("database_folder")
        verifier = DatasetVerifier(source, language, Checking(execution=execute), Store(), databases)
    sources = [own for own in _sources(split, named, verifier, left_out) if own.rejected]
    for own, known in zip(sources, _answer_verdicts([own.row for own in sources], verifier), strict=True):
        text, answers = own.row["source"], answers_of(own.row)
        passing = [code for code in answers if known.get(code) == PASSED]
        passing += [extract_code(code, language, text) for code, judgement in own.drafts if judgement.passed]
        unrefuted = [code for code in answers if known.get(code) != FAILED]
        for code, judgement in own.rejected:
            # A query is right by definition if it is the row's answer, and any program beats one that does not parse.
            if chosen := passing or (unrefuted if judgement.check == SYNTAX or language == "sql" else ()):
                pairs.append(Preference(text, chosen[0], code))
            else:
                left_out["have an answer that fails its tests" if answers else "have no passing draft beside them"] += 1
    counts = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    advice = f" {_HOW_TO_GET_TESTS}" if left_out[_UNPROVEN] else ""
    if not pairs:
        raise SagkitError(
            f"No source has a wrong and a right program, so there is nothing to reject: {counts}.{advice}"
        )
    if left_out:
        note(f"Drafts that are not rejected: {counts}.{advice}")
    return list(dict.fromkeys(pairs))
