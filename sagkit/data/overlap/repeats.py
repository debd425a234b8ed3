"""Duplicates by one side of a row: by its code alone, or by its source where it has no answer.

With no second side to confirm it, a near match must be a clone: the same program but for comments and its own names.
"""

from collections.abc import Hashable, Sequence

from datasets import Dataset

from sagkit.data.overlap.draft_leaks import RETRIEVAL
from sagkit.data.schema.record import DatasetRecord, language_of
from sagkit.data.schema.rows import cells, column
from sagkit.languages.equivalence import clone_key, first_spellings
from sagkit.languages.table import LANGUAGES


def own_drafts(rows: Dataset) -> list[str]:
    """Each row's draft, unless it was retrieved: that one follows from the source, and adds nothing to the row."""
    return [
        "" if origin == RETRIEVAL else (draft or "").strip()
        for draft, origin in zip(cells(rows, "draft"), cells(rows, "draft_origin"), strict=True)
    ]


def _code_keys(codes: Sequence[str], language: str | None, near: bool) -> list[Hashable]:
    """A key for each of `codes`, which is equal for the same program, or with `near` for its clones."""
    if not near:
        first = first_spellings(codes, language)
        return [first[code].strip() for code in codes]
    numbers: dict[Hashable, int] = {}
    clones = {code: numbers.setdefault(clone_key(code, language), len(numbers)) for code in dict.fromkeys(codes)}
    return [clones[code] for code in codes]


def _source_keys(sources: Sequence[str], language: str | None, near: bool) -> list[Hashable]:
    if language in LANGUAGES:
        return _code_keys(sources, language, near)
    return [" ".join(source.casefold().split()) if near else source.strip() for source in sources]


def _answered(rows: Dataset) -> list[int]:
    return [row for row, target in enumerate(column(rows, "target")) if target.strip()]


def unanswered_repeats(rows: Dataset, source_language: str | None, *, near: bool) -> set[int]:
    """The rows with no answer whose source, and draft if they have one, is an earlier row's or any answered row's."""
    answered = _answered(rows)
    if len(answered) == len(rows):
        return set()
    keys, drafts = _source_keys(column(rows, "source"), source_language, near), own_drafts(rows)
    seen = {(keys[row], draft) for row in answered for draft in ("", drafts[row])}
    repeats = set()
    for row in sorted(set(range(len(rows))).difference(answered)):
        if (keys[row], drafts[row]) in seen:
            repeats.add(row)
        seen.add((keys[row], drafts[row]))
    return repeats


def code_repeats(rows: Dataset, record: DatasetRecord, *, near: bool) -> set[int]:
    """The rows whose code and draft an earlier row has, and the unanswered ones that repeat a source."""
    is_source = record["source_language"] in LANGUAGES and not language_of(record)
    side, language = ("source", record["source_language"]) if is_source else ("target", language_of(record))
    answered, codes, drafts = _answered(rows), column(rows, side), own_drafts(rows)
    keys = _code_keys([codes[row] for row in answered], language, near)
    first_rows: dict[Hashable, int] = {}
    repeats = {
        row for row, key in zip(answered, keys, strict=True) if first_rows.setdefault((key, drafts[row]), row) != row
    }
    return repeats | unanswered_repeats(rows, record["source_language"], near=near)
