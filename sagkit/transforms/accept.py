"""The `accept` transform, which makes the drafts that passed into answers."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import pyarrow as pa
from datasets import Dataset, DatasetDict
from pydantic import Field

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.data.schema.judgements import (
    FAILED,
    NO_CODE,
    NO_DRAFT,
    UNVERIFIED,
    JudgedDraft,
    Judgement,
    base_id,
    judged_drafts,
    rows_by_source,
)
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import (
    DRAFT_COLUMNS,
    TARGET_VERDICT_COLUMNS,
    Row,
    cells,
    column,
    each_cell,
    each_row,
    mapped,
    rows_of,
    selected,
    with_columns,
)
from sagkit.data.texts import hashes_of, is_repeat
from sagkit.data.yields import AcceptSummary, commonest_reasons
from sagkit.languages.equivalence import clone_key
from sagkit.languages.replies import extract_code
from sagkit.languages.reply_programs import defined_names
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Outcome, Transform
from sagkit.transforms.shards import map_shards
from sagkit.transforms.verify import answers_of

_PROVENANCE = ("target_model", *TARGET_VERDICT_COLUMNS, "judged_drafts")
_UNKNOWN_CHECK = "a verdict that came with the data"
# A passing column: the id that a joined row takes back, unless another row has it.
_FORMER_ID = "sagkit former id"


def _failing_answers(row: Row) -> set[str]:
    verdicts = [*zip(row["references"], row.get("reference_verdicts") or (), strict=False)]
    return {code for code, verdict in (*verdicts, (row["target"], row.get("target_verdict"))) if verdict == FAILED}


def _gave_no_code(row: Row) -> bool:
    """Such a reply counts as a draft, though there is nothing to record."""
    return row.get("draft_reason") == NO_CODE and not (row.get("draft") or "").strip()


def _without_answers(row: Row, gone: set[str]) -> Row:
    """If the target goes, the row has no answer until a draft takes its place."""
    kept = [own for own in zip_longest(row["references"], row.get("reference_verdicts") or ()) if own[0] not in gone]
    return row | {
        "target": "" if row["target"] in gone else row["target"],
        "references": [code for code, _ in kept],
        "reference_verdicts": [verdict for _, verdict in kept],
    }


class _Choice(NamedTuple):
    """The fate of one source's new drafts. `numbers` are its rows, and `row` is the first of them."""

    numbers: Sequence[int]
    row: Row
    earlier: list[JudgedDraft]
    accepted: list[JudgedDraft]
    failed: list[JudgedDraft]
    left_out: Counter[str]
    has_code: bool

    @property
    def is_answered(self) -> bool:
        return bool(self.accepted or answers_of(self.row))

    def cells(self) -> dict[str, Any]:
        """The cells that accepting changes."""
        row: dict[str, Any] = dict(self.row)
        drafts = (*self.earlier, *self.accepted, *self.failed)
        answers = [*zip_longest(row["references"], row.get("reference_verdicts") or ())]
        new = [(draft.code, draft.judgement.verdict) for draft in self.accepted]
        if self.accepted and not row["target"].strip():
            code, model, judgement = self.accepted[0]
            row |= {"target": code, "target_model": model, **dict(zip(TARGET_VERDICT_COLUMNS, judgement, strict=True))}
            answers, new = new, [answer for answer in answers if answer[0].strip()]
        elif not self.is_answered and row.get("draft_reason") != NO_DRAFT:
            row["target_reason"] = "no draft passed" if self.has_code else row.get("draft_reason")
        return row | {
            "references": [code for code, _ in answers + new],
            "reference_verdicts": [verdict for _, verdict in answers + new],
            "judged_drafts": [draft.as_cell() for draft in drafts],
        }


def _without_repeats(rows: Dataset) -> Dataset:
    """A split can hold out the rows that `sag` repeated, which are all the same once their drafts are gone."""
    ids = column(rows, "id")
    firsts = ({base_id(ids[at]): at for at in reversed(numbers)} for numbers in rows_by_source(rows))
    return rows.select(sorted(at for own in firsts for at in own.values()))


def _with_former_ids(rows: Dataset, before: Dataset) -> Dataset:
    """Give each joined row its former id, if no row had that `before` and no earlier row takes it."""
    names = chain(each_cell(before, "id"), filter(None, each_cell(rows, _FORMER_ID)))
    is_taken = is_repeat(hashes_of(names))[len(before) :]
    is_free = iter(~is_taken)

    def renamed(batch: Dataset) -> Dataset:
        pairs = zip(column(batch, "id"), column(batch, _FORMER_ID), strict=True)
        ids = [former if former and next(is_free) else present for present, former in pairs]
        return with_columns(batch, {"id": ids}).select_columns(batch.column_names)

    return (mapped(rows, renamed) if len(is_taken) else rows).remove_columns(_FORMER_ID)


class Accept(Transform):
    """Makes passing drafts the answers of the training rows that have none, and further references of the others.

    The rows that `sag` made from one source become one row again. `target_model`, `target_check` and `judged_drafts`
    record where the answers came from. The `draft` columns are removed, so that no prompt holds its own answer.
    Validation and test rows keep their answers.

    Args:
        keep: The most drafts that a source may have among its answers. They must differ in more than names and layout.
        keep_failed: The most failed or unverified drafts that a row records in `judged_drafts`.
        replace_failed: Whether a passing draft takes the place of the answers that `verify` has shown to fail.
        keep_unanswered: Whether to keep the training rows that are left with no answer.
    """

    name = "accept"
    needs = ("id", "source", "target", "references", "draft", "draft_verdict")
    adds = _PROVENANCE
    removed_columns = DRAFT_COLUMNS

    keep: int = Field(default=3, ge=1, le=1000)
    keep_failed: int = Field(default=3, ge=0, le=1000)
    replace_failed: bool = False
    keep_unanswered: bool = False

    def check(self, data: DatasetDict) -> None:
        self.require_train(data)

    def _choose(self, numbers: Sequence[int], rows: Sequence[Row], language: str | None) -> _Choice:
        first, has_code = rows[numbers[0]], any((rows[number].get("draft") or "").strip() for number in numbers)
        choice = _Choice(numbers, first, judged_drafts(first | {"draft": None}), [], [], Counter(), has_code)
        passed_before = [draft.code for draft in choice.earlier if draft.judgement.passed]
        failed_before = [draft.code for draft in choice.earlier if not draft.judgement.passed]
        prefix, failing = first.get("code_prefix") or "", _failing_answers(first)

        @cache
        def key(code: str) -> Hashable:
            """A body does not parse without its prefix. A function's own name can decide whether it passes."""
            return clone_key(prefix + code, language), defined_names(code)

        def is_among(code: str, others: Sequence[str]) -> bool:
            return any(key(code) == key(other) for other in others)

        answers, passed, failed = (
            [code for code in answers_of(first) if code not in failing],
            list[str](),
            [*failed_before],
        )
        for draft in (own for number in numbers for own in judged_drafts(rows[number] | {"judged_drafts": None})):
            judgement = draft.judgement._replace(check=draft.judgement.check or _UNKNOWN_CHECK * draft.judgement.passed)
            draft = JudgedDraft(extract_code(draft.code, language, first["source"]), draft.model, judgement)
            seen = passed if judgement.passed else failed
            if not judgement.passed:
                choice.left_out[judgement.verdict] += 1
                has_room = len(failed_before) + len(choice.failed) < self.keep_failed
                choice.failed.extend([draft] * (has_room and not is_among(draft.code, seen)))
            elif is_among(draft.code, answers):
                choice.left_out["same_as_answer"] += 1
            elif is_among(draft.code, seen):
                choice.left_out["duplicate"] += 1
            elif len(passed_before) + len(choice.accepted) >= self.keep:
                choice.left_out["over_limit"] += 1
            else:
                choice.accepted.append(draft)
            seen.append(draft.code)
        choice.left_out.update(UNVERIFIED for number in numbers if _gave_no_code(rows[number]))
        if self.replace_failed and choice.accepted and failing:
            return choice._replace(row=_without_answers(first, failing))
        return choice

    def _train(self, shard: Shard, tally: Tally) -> Dataset:
        rows, listed, language = shard.rows, rows_of(shard.rows), language_of(record_of(shard.data))
        kept = []
        for choice in (self._choose(numbers, listed, language) for numbers in rows_by_source(rows)):
            tally.counts["left_out"].update(choice.left_out)
            tally.counts["models"].update(draft.model for draft in choice.accepted)
            if choice.accepted:
                tally.count("answers", amount=not choice.row["target"].strip())
                tally.count("failing", amount=choice.row["target"] in _failing_answers(choice.row))
            if self.keep_unanswered or choice.is_answered:
                kept.append(choice)
            else:
                tally.count("dropped", "no_passing_draft" if choice.left_out else "no_draft")
        changed = [choice.cells() for choice in kept]
        names = ["target", "references", *_PROVENANCE, *{"reference_verdicts"} & set(rows.column_names)]
        columns = {name: [row.get(name) for row in changed] for name in names}
        former = [base_id(choice.row["id"]) if len(choice.numbers) > 1 else None for choice in kept]
        columns[_FORMER_ID] = pa.chunked_array([former], pa.string())
        return with_columns(selected(rows, [choice.numbers[0] for choice in kept]), columns, DRAFT_COLUMNS)

    def _accepted(self, shard: Shard, tally: Tally) -> Dataset:
        if shard.split == "train":
            return self._train(shard, tally)
        rows = _without_repeats(shard.rows)
        return with_columns(rows, {name: cells(rows, name) for name in _PROVENANCE}, DRAFT_COLUMNS)

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        return self.outcome(data, dropped).data

    def outcome(self, data: DatasetDict, dropped: Counter[str]) -> Outcome:
        self.check(data)
        order = [name for name in data["train"].column_names if name not in DRAFT_COLUMNS]
        result, total = DatasetDict(), Tally()
        for split, rows, tally in map_shards(self, data, self._accepted, by_source=True):
            rows = _with_former_ids(rows, data["train"]) if split == "train" else rows
            result[split] = rows.select_columns(list(dict.fromkeys([*order, *_PROVENANCE])))
            total.add(tally)
        if not len(result["train"]):
            judgements = filter(None, (Judgement.in_row(row, "draft_") for row in each_row(data["train"])))
            raise SagkitError(
                f"No draft passed, so no training row has an answer. The commonest reasons: "
                f"{commonest_reasons(judgements)}. To save the rows with their counterexamples, run the same "
                "command with --set accept.keep_unanswered=true. It reuses the drafts."
            )
        dropped.update(total.counts["dropped"])
        if count := total.total("failing"):
            warn(f"{count:,} row(s) keep a target that fails, beside a draft that passes. See accept.replace_failed.")
        summary = AcceptSummary(
            answers=total.total("answers"),
            references=total.total("models") - total.total("answers"),
            left_out=dict(total.counts["left_out"].most_common()),
            models=dict(total.counts["models"].most_common()),
        )
        return Outcome(result, summary)
