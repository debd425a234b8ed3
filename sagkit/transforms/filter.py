"""The `filter` transform, which keeps rows by length, syntax, licence, secrets, or an expression over columns."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from datasets import Dataset, DatasetDict
from pydantic import Field, NonNegativeInt, field_validator

from sagkit.core.errors import SagkitError, choices
from sagkit.core.progress import warn
from sagkit.core.settings import comma_list
from sagkit.data.overlap.draft_leaks import hashed_answer, without_drafts_from
from sagkit.data.overlap.split_comparison import Split
from sagkit.data.schema.record import DatasetRecord, language_of, record_of
from sagkit.data.schema.rows import batches_of, cells, column, each_cell, selected, table_of
from sagkit.data.secrets import find_secrets, texts_of_rows
from sagkit.data.spdx import PERMISSIVE, canonical_licence, is_allowed
from sagkit.languages.expressions import Expression
from sagkit.languages.syntax import parses
from sagkit.languages.table import LANGUAGES
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Transform
from sagkit.transforms.shards import map_shards

# The number of a row that fails a rule, and the reason that it is counted under.
Failures = Iterator[tuple[int, str]]

_PERMISSIVE, _UNKNOWN = "permissive", "unknown"
_LICENCE_COLUMNS = ("licence", "license")
_NAMED = 5


def _some(tally: Tally, kind: str) -> str:
    more = tally.total(kind) - _NAMED
    return ", ".join(tally.examples[kind][:_NAMED]) + f" and {more:,} more" * (more > 0)


def _unparsable(rows: Dataset, record: DatasetRecord) -> Failures:
    if (language := record["source_language"]) and language in LANGUAGES:
        whole = parses(column(rows, "source"), language)
        yield from ((row, "unparsable_source") for row in range(len(rows)) if not whole[row])
    if language := language_of(record):
        parts = zip(*(cells(rows, name) for name in ("code_prefix", "target", "code_suffix")), strict=True)
        for row, (prefix, target, suffix) in enumerate(parts):
            if target.strip() and not parses([(prefix or "") + target + (suffix or "")], language)[0]:
                yield row, "unparsable_target"


class Filter(Transform):
    """Keeps the training rows that pass every rule that is set. A row with no answer passes the rules on its target.

    Args:
        min_source_length: The fewest characters in a source.
        max_source_length: The most characters in a source.
        min_target_length: The fewest characters in a target.
        max_target_length: The most characters in a target.
        drop_unparsable: Whether to remove the rows whose target, or whose source if that is code, does not parse.
        licences: The SPDX ids of the licences to keep. "permissive" stands for MIT, BSD, Apache and their like, and
            "unknown" for rows that name none. A row's licence is in its `licence` column, or with no such column in
            the dataset's record.
        drop_secrets: Whether to remove the rows that hold a token or a key in any column.
        where: A Python expression over a row's columns that must be true, such as `len(references) > 1`. A row on
            which it fails is removed, and named in a warning.
        splits: The splits to filter. Removing held-out rows changes what a score means, so the default is train.
    """

    name = "filter"
    needs = ("id", "source", "target")

    min_source_length: NonNegativeInt | None = None
    max_source_length: NonNegativeInt | None = None
    min_target_length: NonNegativeInt | None = None
    max_target_length: NonNegativeInt | None = None
    drop_unparsable: bool = False
    licences: list[str] | None = Field(default=None, min_length=1)
    drop_secrets: bool = False
    where: str | None = None
    splits: list[Split] = Field(default=["train"], min_length=1)

    _lists = field_validator("licences", "splits", mode="before")(comma_list)

    @field_validator("licences")
    @classmethod
    def _spdx_ids(cls, licences: list[str] | None) -> list[str] | None:
        for licence in licences or ():
            if licence not in (_PERMISSIVE, _UNKNOWN) and (" " in licence or not canonical_licence(licence)):
                raise ValueError(f"{licence!r} is not {_PERMISSIVE}, {_UNKNOWN} or an SPDX id such as Apache-2.0")
        return licences

    def model_post_init(self, context: Any) -> None:
        if not self.recorded_settings().keys() - {"splits"}:
            rules = ", ".join(name for name in type(self).model_fields if name != "splits")
            raise SagkitError(f"filter needs a rule, such as --set filter.drop_secrets=true. Choose from: {rules}.")
        if self.where is not None:
            Expression(self.where, "filter.where")

    def recorded_settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def check_columns(self, present: set[str]) -> None:
        super().check_columns(present)
        if self.where is not None and (missing := Expression(self.where, "filter.where").names - present):
            raise SagkitError(
                f"filter.where uses {min(missing)}, which is not a column at that step. "
                f"{choices(min(missing), present)} A text needs quote marks."
            )

    def check(self, data: DatasetDict) -> None:
        if not any(len(data.get(split, ())) for split in self.splits):
            raise SagkitError(f"filter.splits is {','.join(self.splits)}, and the data has rows only in {list(data)}.")
        record = record_of(data)
        if self.drop_unparsable and not (language_of(record) or record["source_language"] in LANGUAGES):
            raise SagkitError("filter.drop_unparsable needs the code's language. Name it with --language.")

    def _wrong_lengths(self, rows: Dataset) -> Failures:
        limits = {
            "source": (self.min_source_length, self.max_source_length),
            "target": (self.min_target_length, self.max_target_length),
        }
        for side, (least, most) in limits.items():
            for row, text in enumerate(column(rows, side)):
                if side == "target" and not text.strip():
                    continue
                if least is not None and len(text) < least:
                    yield row, f"short_{side}"
                elif most is not None and len(text) > most:
                    yield row, f"long_{side}"

    def _unwanted(self, rows: Dataset, tally: Tally) -> Failures:
        if self.where is None:
            return
        expression = Expression(self.where, "filter.where")
        values = {name: column(rows, name) for name in expression.names}
        for row, row_id in enumerate(column(rows, "id")):
            try:
                if not expression({name: own[row] for name, own in values.items()}):
                    yield row, "where"
            except SagkitError as error:
                tally.count("unjudged", example=row_id)
                tally.count("errors", example=f"In {row_id}, {error}")
                yield row, "where_error"

    def _unlicensed(self, rows: Dataset, record: DatasetRecord) -> Failures:
        if self.licences is None:
            return
        allowed = {*self.licences, *(PERMISSIVE.split() if _PERMISSIVE in self.licences else ())}

        @cache
        def reason(text: str) -> str | None:
            if expression := canonical_licence(text):
                return None if is_allowed(expression, allowed) else "licence"
            return None if _UNKNOWN in allowed else "unknown_licence"

        name = next((name for name in _LICENCE_COLUMNS if name in rows.column_names), None)
        for row, cell in enumerate(column(rows, name) if name else [record.get("licence")] * len(rows)):
            # Where a row lists several licences, all of them apply.
            if why := reason(" AND ".join(f"({own})" for own in cell) if isinstance(cell, list) else str(cell or "")):
                yield row, why

    def _unpublishable(self, rows: Dataset, record: DatasetRecord) -> Failures:
        yield from self._unlicensed(rows, record)
        if self.drop_secrets:
            yield from ((finding.row - 1, "secret") for finding in find_secrets(texts_of_rows("rows", table_of(rows))))

    def _filtered(self, shard: Shard, tally: Tally) -> Dataset:
        rows, record = shard.rows, record_of(shard.data)
        rules = [self._unpublishable(rows, record)]
        if shard.split in self.splits:
            rules += [self._wrong_lengths(rows), self._unwanted(rows, tally)]
            rules += [_unparsable(rows, record)] if self.drop_unparsable else []
        first_reasons = dict(reversed([failure for rule in rules for failure in rule]))
        for row, reason in sorted(first_reasons.items()):
            # Rows go by number, as in `push`, since an id may itself be the secret.
            tally.count("failing", reason, example=str(shard.start + row + 1))
        if shard.split not in self.splits:
            return rows
        return selected(rows, [row for row in range(len(rows)) if row not in first_reasons])

    def _without_unlicensed_drafts(self, before: DatasetDict, after: DatasetDict) -> DatasetDict:
        """A removed row's answer may live on as the draft that another row retrieved."""
        record, unlicensed = record_of(before), set[str]()
        for batch in (batch for split in self.splits if split in before for batch in batches_of(before[split])):
            targets = column(batch, "target")
            unlicensed |= {hashed_answer(targets[row]) for row, _ in self._unlicensed(batch, record)}
        for rows in after.values() if unlicensed else ():
            unlicensed.difference_update(map(hashed_answer, each_cell(rows, "target")))
        return without_drafts_from(after, unlicensed, record) if unlicensed else after

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self.check(data)
        result = DatasetDict()
        for split, rows, tally in map_shards(self, data, self._filtered):
            result[split] = rows
            if count := tally.total("unjudged"):
                named = _some(tally, "unjudged")
                warn(f"{count:,} {split} row(s) cannot be judged, and go: {named}. {tally.examples['errors'][0]}")
            if not (counts := dict(sorted(tally.counts["failing"].items()))):
                continue
            summary = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
            if split not in self.splits:
                warn(
                    f"{split} is not filtered, and keeps rows that you may be unable to publish: {summary}, in row(s) "
                    f"{_some(tally, 'failing')}. To remove them, add {split} to filter.splits."
                )
            elif not len(rows):
                raise SagkitError(f"filter would remove every {split} row: {summary}.")
            else:
                dropped.update({why if split == "train" else f"{split}_{why}": n for why, n in counts.items()})
        has_drafts = any("draft" in rows.column_names for rows in data.values())
        return self._without_unlicensed_drafts(data, result) if self.licences and has_drafts else result
