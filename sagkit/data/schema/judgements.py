"""Verdicts as a dataset stores them: the columns that `verify` and `accept` write, as typed records."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray

from sagkit.data.schema.columns import DATABASE_COLUMNS
from sagkit.data.schema.rows import JUDGED, Row, batch_spans, batches_of, cells, dataset_of, table_of
from sagkit.data.schema.tables import release_pages, row_bytes, take_rows
from sagkit.data.texts import hashes_of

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


def _problems(rows: Dataset) -> Iterator[str]:
    return map(repr, zip(*(cells(rows, name) for name in _PROBLEM_COLUMNS), strict=True))


def rows_by_source(rows: Dataset) -> list[list[int]]:
    """The numbers of each source's rows, which differ only in their drafts. Without drafts, each row stands alone."""
    if "draft" not in rows.column_names:
        return [[number] for number in range(len(rows))]
    repeats: dict[str, list[int]] = {}
    for number, problem in enumerate(_problems(rows)):
        repeats.setdefault(problem, []).append(number)
    return list(repeats.values())


def _source_numbers(rows: Dataset) -> NDArray[np.uint32]:
    """Each row's source, where sources are numbered as they first appear."""
    hashes = hashes_of(problem for batch in batches_of(rows, _PROBLEM_COLUMNS) for problem in _problems(batch))
    order = hashes.argsort(kind="stable").astype(np.uint32)
    hashes.sort()
    starts = np.ones(len(rows), bool)
    starts[1:] = hashes[1:] != hashes[:-1]
    del hashes
    is_first, numbers = np.zeros(len(rows), bool), np.empty(len(rows), np.uint32)
    is_first[firsts := order[starts]] = True
    numbers[order] = (is_first.cumsum(dtype=np.uint32) - 1)[firsts][starts.cumsum(dtype=np.uint32) - 1]
    return numbers


class SourceBatches:
    """A split in batches. If they are kept `together`, the rows that differ only in their drafts count as one source.

    Attributes:
        sources: How many there are.
        are_scattered: Whether some source has other rows between its own.
    """

    def __init__(self, rows: Dataset, *, together: bool) -> None:
        self._rows = rows
        self._numbers = _source_numbers(rows) if together else np.arange(len(rows), dtype=np.uint32)
        self.sources = int(self._numbers.max()) + 1 if len(rows) else 0
        self.are_scattered = bool((self._numbers[1:] < self._numbers[:-1]).any())

    def spans(self, most: int | None = None) -> list[slice]:
        """The sources of each batch, of which there are at `most` so many."""
        sizes = np.zeros(self.sources, np.float32)
        np.add.at(sizes, self._numbers, row_bytes(table_of(self._rows)))
        return list(batch_spans(sizes, most))

    def of(self, spans: Sequence[slice]) -> Iterator[tuple[NDArray[np.int64], Dataset]]:
        """Each batch, after the numbers of its rows."""
        table = table_of(self._rows)
        for span in spans:
            numbers = np.flatnonzero((self._numbers >= span.start) & (self._numbers < span.stop))
            yield numbers, dataset_of(take_rows(table, numbers), self._rows.info.description)
            release_pages()


def count_sources(rows: Dataset) -> int:
    return SourceBatches(rows, together=True).sources if "draft" in rows.column_names else len(rows)
