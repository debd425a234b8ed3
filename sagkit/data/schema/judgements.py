"""Verdicts as a dataset stores them: the columns that `verify` and `accept` write, as typed records."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from datasets import Dataset

from sagkit.data.schema.columns import DATABASE_COLUMNS
from sagkit.data.schema.rows import JUDGED, Row, cells

PASSED, FAILED, UNVERIFIED = "passed", "failed", "unverified"
# The failure of a program that agrees with its source on all but edge cases.
EDGE_CASE = "edge_case"
# The reason for a draft that was asked for and did not come.
NO_CODE = "the model gave no code"
NO_DRAFT = "the row has no draft"
HAS_ANSWER = f"{NO_DRAFT}, and has an answer already"
_PROBLEM_COLUMNS = ("source", "target", "references", "tests", "public_tests", "code_prefix", *DATABASE_COLUMNS)
_REPEAT = re.compile(r"#\d+$")


class Judgement(NamedTuple):
    """What running a program showed.

    Attributes:
        verdict: `PASSED`, `FAILED` or `UNVERIFIED`.
        check: What the verdict rests on, such as "8 tests" or "the source on 212 inputs".
        failure: For `FAILED`: compile_error, runtime_error, timeout, wrong_answer or `EDGE_CASE`.
        reason: Why the program failed, or could not be verified.
        counterexample: The test that it failed, or an input with what was expected and what it gave.
    """

    verdict: str
    check: str = ""
    failure: str = ""
    reason: str = ""
    counterexample: str = ""

    @classmethod
    def in_row(cls, row: Mapping[str, Any], prefix: str) -> Self | None:
        """Read the columns that start with `prefix`, which is "draft_" or "target_"."""
        return cls(*(row.get(prefix + name) or "" for name in JUDGED)) if row.get(f"{prefix}verdict") else None

    @property
    def passed(self) -> bool:
        return self.verdict == PASSED


class JudgedDraft(NamedTuple):
    """A draft, the model that wrote it, and its verdict."""

    code: str
    model: str
    judgement: Judgement

    def as_cell(self) -> dict[str, str]:
        return {"code": self.code, "model": self.model, **self.judgement._asdict()}


def judgement_columns(judgements: Sequence[Judgement | None], prefix: str) -> dict[str, list[str | None]]:
    return {prefix + name: [own and getattr(own, name) for own in judgements] for name in JUDGED}


def judged_drafts(row: Row) -> list[JudgedDraft]:
    """The drafts that `accept` recorded in a row, and then its present draft if that has a verdict."""
    recorded = ((cell, Judgement.in_row(cell, "")) for cell in row.get("judged_drafts") or ())
    drafts = [JudgedDraft(cell["code"], cell["model"], judgement) for cell, judgement in recorded if judgement]
    if (judgement := Judgement.in_row(row, "draft_")) and (code := row.get("draft") or "").strip():
        drafts.append(JudgedDraft(code, row.get("draft_model") or row.get("draft_origin") or "unknown", judgement))
    return drafts


def base_id(row_id: str) -> str:
    """The id that a row had before `sag` repeated it as `ID#2` and so on."""
    while _REPEAT.search(row_id):
        row_id = _REPEAT.sub("", row_id)
    return row_id


def rows_by_source(rows: Dataset) -> list[list[int]]:
    """The numbers of each source's rows, which differ only in their drafts. Without drafts, each row stands alone."""
    if "draft" not in rows.column_names:
        return [[number] for number in range(len(rows))]
    repeats: dict[str, list[int]] = {}
    for number, key in enumerate(zip(*(cells(rows, name) for name in _PROBLEM_COLUMNS), strict=True)):
        repeats.setdefault(repr(key), []).append(number)
    return list(repeats.values())
