"""What each step of a pipeline yielded. The figures are in the dataset's record, so they outlast the dropped rows.

They are counts under short labels, and quote no row's code.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from datasets import Dataset

from sagkit.core.records import Record
from sagkit.data.schema.judgements import (
    EDGE_CASE,
    FAILED,
    HAS_ANSWER,
    NO_CODE,
    NO_DRAFT,
    UNVERIFIED,
    Judgement,
    SourceBatches,
    rows_by_source,
)
from sagkit.data.schema.record import DatasetRecord, Step
from sagkit.data.schema.rows import JUDGED, cells, column, rows_of

_LENGTH_LIMITS = (100, 200, 400, 800, 1600, 3200)
_MAX_LABELS, _MAX_LABEL_CHARACTERS = 12, 100
# `filter` counts the rows that it removes from other splits than train under these.
_HELD_OUT = ("validation_", "test_")
_FAILURES = {
    "compile_error": "does not compile or load",
    "runtime_error": "raises an error",
    "timeout": "takes too long",
    "wrong_answer": "gives a wrong result",
    EDGE_CASE: "differs only on edge cases",
}
_EXCEPTION = re.compile(r"\b[A-Z]\w{0,40}(?:Error|Exception)\b")


class PassCounts(Record):
    """How many of some `sources` were `solved` by at least one of their `programs`, of which so many `passed`."""

    sources: int
    solved: int
    programs: int
    passed: int


class LengthBin(PassCounts):
    """The sources that have programs, and whose length is in this range. The last has no upper limit."""

    min_characters: int
    max_characters: int | None


class VerdictSummary(PassCounts):
    """The verdicts on the drafts, or on the answers, of one split.

    `attempted` sources have at least one program, and the first program of `solved_at_once` of them passed. `checks`
    counts the programs by what judged them, `failures` the failed ones by kind, `unverified_reasons` the unverified
    ones by reason, and `skip_reasons` the sources that have no program.
    """

    attempted: int
    solved_at_once: int
    failed: int
    unverified: int
    checks: dict[str, int]
    failures: dict[str, int]
    unverified_reasons: dict[str, int]
    skip_reasons: dict[str, int]
    by_length: list[LengthBin]


class VerifySummary(Record):
    """The `summary` of a `verify` step, by split."""

    drafts: dict[str, VerdictSummary] = {}
    answers: dict[str, VerdictSummary] = {}


class AcceptSummary(Record):
    """The `summary` of an `accept` step: the drafts that became `answers` or further `references`, and the rest."""

    answers: int
    references: int
    left_out: dict[str, int]
    models: dict[str, int]


class Stage(NamedTuple):
    """One level of the funnel: the training sources that were left after a `step`, and why the others went."""

    step: str
    label: str
    sources: int
    lost: dict[str, int]


def _failure_label(judgement: Judgement) -> str:
    raised = _EXCEPTION.search(f"{judgement.reason} {judgement.counterexample.rpartition(' but got ')[2]}")
    if raised and judgement.failure == "runtime_error":
        return f"raises {raised[0]}"
    return _FAILURES.get(judgement.failure, judgement.failure or "fails")


def _reason_label(judgement: Judgement) -> str:
    """What follows a colon or a full stop is a quotation or advice."""
    reason = re.sub(
        r"\bhas no (?!function\b|tests\b|answer\b|samples\b|draft\b|code\b)\S+$", "lacks the function", judgement.reason
    )
    return re.sub(r"\b\d[\d,]*", "N", re.split(r": |\. |\n", reason)[0])[:_MAX_LABEL_CHARACTERS] or "unknown"


def _commonest(labels: Counter[str]) -> dict[str, int]:
    named = dict(labels.most_common(_MAX_LABELS))
    return named | ({"other": rest} if (rest := labels.total() - sum(named.values())) else {})


def commonest_labels(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{label} ({count:,})" for label, count in Counter(counts).most_common(3))


def commonest_reasons(judgements: Iterable[Judgement]) -> str:
    """Why programs did not pass, for a message."""
    labels = Counter(_failure_label(own) if own.verdict == FAILED else _reason_label(own) for own in judgements)
    return commonest_labels(labels)


def skip_label(reason: str) -> str:
    return _reason_label(Judgement(UNVERIFIED, reason=reason))


def describe_skips(labels: Mapping[str, int], first: str) -> str:
    """Why sources cannot be verified, for a message, from the counts of each `skip_label` and the `first` reason."""
    counted = commonest_labels(labels)
    return counted if first in counted else f"{counted}. In the first, {first.rstrip('.')}"


def commonest_skips(reasons: Sequence[str]) -> str:
    return describe_skips(Counter(map(skip_label, reasons)), reasons[0])


def _judged_sources(rows: Dataset, side: str, missing: Judgement) -> Iterator[tuple[int, list[Judgement], Judgement]]:
    """Each source's length, the verdicts on its programs, and that of its first row, which says why if it has none."""
    names = [name for own in JUDGED if (name := f"{side}_{own}") in rows.column_names]
    batches = SourceBatches(rows, together="draft" in rows.column_names)
    for _, batch in batches.of(batches.spans()):
        sources, programs = column(batch, "source"), cells(batch, side)
        judgements = [Judgement.in_row(row, f"{side}_") or missing for row in rows_of(batch.select_columns(names))]
        for numbers in rows_by_source(batch):
            # A row is repeated for each of its drafts, and its answer counts once.
            own = numbers if side == "draft" else numbers[:1]
            asked = [judgements[at] for at in own if (programs[at] or "").strip() or judgements[at].reason == NO_CODE]
            yield len(sources[own[0]].strip()), asked, judgements[own[0]]


def summarize(rows: Dataset, side: str, missing: str) -> VerdictSummary:
    """Count the verdicts on the "draft" or the "target" `side` of a split. `missing` is why a row may have none."""
    skipped, checks, failures, unverified = (Counter[str]() for _ in range(4))
    bins, solved_at_once = dict[int, Counter[str]](), 0
    for length, judged, first in _judged_sources(rows, side, Judgement(UNVERIFIED, reason=missing)):
        if not judged:
            skipped[_reason_label(first)] += 1
            continue
        passed = sum(own.passed for own in judged)
        counts = {"sources": 1, "solved": int(passed > 0), "programs": len(judged), "passed": passed}
        bins.setdefault(bisect_left(_LENGTH_LIMITS, length), Counter()).update(counts)
        solved_at_once += judged[0].passed
        checks.update(check_kind(own.check) for own in judged if own.check)
        failures.update(_failure_label(own) for own in judged if own.verdict == FAILED)
        unverified.update(_reason_label(own) for own in judged if own.verdict == UNVERIFIED)
    totals = {name: sum(counts[name] for counts in bins.values()) for name in PassCounts.model_fields}
    return VerdictSummary(
        **totals | {"sources": totals["sources"] + skipped.total()},
        attempted=totals["sources"],
        solved_at_once=solved_at_once,
        failed=failures.total(),
        unverified=unverified.total(),
        checks=_commonest(checks),
        failures=_commonest(failures),
        unverified_reasons=_commonest(unverified),
        skip_reasons=_commonest(skipped),
        by_length=[
            LengthBin(**counts, min_characters=(0, *_LENGTH_LIMITS)[at] + 1, max_characters=(*_LENGTH_LIMITS, None)[at])
            for at, counts in sorted(bins.items())
        ],
    )


def check_kind(check: str) -> str:
    """A check without its counts: "tests", "public tests", "the source", "the database", "syntax", or several."""
    return re.sub(r"\btest\b", "tests", re.sub(r" on [\d,]+ inputs?|\b\d[\d,]* ", "", check))


def verify_summary(step: Step) -> VerifySummary | None:
    is_there = step["name"] == "verify" and "summary" in step
    return VerifySummary.read(step["summary"], "The dataset") if is_there else None


def accept_summary(step: Step) -> AcceptSummary | None:
    is_there = step["name"] == "accept" and "summary" in step
    return AcceptSummary.read(step["summary"], "The dataset") if is_there else None


def funnel(record: DatasetRecord) -> list[Stage]:
    """The training sources at the start, and after each step. `verify` removes no row, and gives those that passed."""
    steps = [step for step in record["steps"] if "train" in step.get("rows", ())]
    stages: list[Stage] = []
    is_limited = any(step["name"] == "sag" and step["settings"].get("limit") for step in steps)
    for step in steps:
        name, left = step["name"], step.get("sources", step["rows"]["train"])
        lost = {why: count for why, count in step["dropped"].items() if count and not why.startswith(_HELD_OUT)}
        if name in ("split", "hold_out") and stages:
            lost["held out"] = stages[-1].sources - left - sum(lost.values())
        if not stages and name not in ("split", "hold_out", "merge", "mined"):
            stages.append(
                Stage("", "functions found" if name == "extract" else "sources", left + sum(lost.values()), {})
            )
        if (summary := verify_summary(step)) and (drafts := summary.drafts.get("train")):
            unsolved = {"no draft passes": count} if (count := drafts.attempted - drafts.solved) else {}
            skipped = dict(drafts.skip_reasons)
            if answered := skipped.pop(HAS_ANSWER, 0):
                stages.append(Stage(name, "still need an answer", drafts.sources - answered, {}))
            if is_limited and (untried := skipped.pop(NO_DRAFT, 0)):
                stages.append(Stage(name, "were tried", drafts.sources - answered - untried, {}))
            stages.append(Stage(name, "have a draft", drafts.attempted, skipped))
            stages.append(Stage(name, "have a passing draft", drafts.solved, unsolved))
        elif name != "sag" or not any(later["name"] == "verify" for later in steps):
            is_wider = stages and stages[-1].step == "verify" and left > stages[-1].sources
            stages.append(
                Stage(name, f"after {name}" + ", with or without a new passing draft" * bool(is_wider), left, lost)
            )
    return stages
