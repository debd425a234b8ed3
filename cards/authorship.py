"""Who wrote a dataset's answers, how they were checked, and what those checks do not prove."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import cast

from datasets import Dataset

from sagkit.cards.bars import Bar, BarChart, counted, shares
from sagkit.cards.origins import all_steps
from sagkit.cards.privacy import redact
from sagkit.data.schema.judgements import FAILED, PASSED, UNVERIFIED, judged_drafts
from sagkit.data.schema.record import DatasetRecord
from sagkit.data.schema.rows import Row, rows_of
from sagkit.data.yields import accept_summary, check_kind

_READ = (
    "target",
    "references",
    "reference_verdicts",
    "target_model",
    "target_verdict",
    "target_check",
    "judged_drafts",
)
_UNCHECKED, _NAMED_MODELS = "not checked", 5
# What a check is, and what it leaves open, by the words that name it in `target_check`.
_CAVEATS = {
    "tests": "Tests cover only their own cases, so a wrong program can pass them.",
    "the source": (
        "A check against the source runs both programs on generated inputs. They may still differ on other inputs, "
        "and a bug in the source is copied, not caught."
    ),
    "the database": "A wrong query can give the right result on one database.",
    "a majority": "A query with no answer passed because most drafts gave its result, and they may all be wrong.",
    "apart from edge cases": "Some programs passed although they differ from their sources on edge cases.",
}


def reference_verdicts(row: Row) -> dict[str, str | None]:
    """The row's references other than its target, each with any verdict that `verify` gave it."""
    verdicts = cast(list[str | None], row.get("reference_verdicts") or [])
    pairs = zip(row["references"], chain(verdicts, repeat(None)), strict=False)
    return {code: verdict for code, verdict in pairs if code != row["target"]}


def _size(check: str) -> int:
    """How many tests and inputs a check names."""
    return sum(map(int, re.findall(r"\d{1,9}", check.replace(",", ""))))


def _named(models: Counter[str]) -> str:
    if len(models) == 1:
        return next(iter(models))
    names = [f"{model} ({count:,})" for model, count in models.most_common(_NAMED_MODELS)]
    names += [counted(len(models) - len(names), "other")] * (len(models) > len(names))
    return f"{', '.join(names[:-1])} and {names[-1]}"


@dataclass
class Authorship:
    """Counts over the rows that have an answer.

    Attributes:
        answers: All such rows.
        models: The model-written answers, by model.
        references: The model-written further references, by model.
        failed_references: The further references that failed a check.
        verdicts: The answers, by verdict.
        checks: The answers that passed, by what they passed.
        model_checks: The model-written answers and references that passed, by the kind of check.
        unplaced: The models that the record says wrote answers, where the rows have lost the column that says which.
    """

    answers: int = 0
    models: Counter[str] = field(default_factory=Counter)
    references: Counter[str] = field(default_factory=Counter)
    failed_references: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    checks: Counter[str] = field(default_factory=Counter)
    model_checks: Counter[str] = field(default_factory=Counter)
    unplaced: Counter[str] = field(default_factory=Counter)

    @property
    def statement(self) -> str:
        """Which answers models wrote. It is empty if none did."""
        sentences = []
        if written := self.models.total():
            verb = "is" if written == 1 else "are"
            share = f"{written:,} of the {counted(self.answers, 'answer')}"
            share = f"All {written:,} answers" if written == self.answers > 1 else share
            sentences.append(f"{share} {verb} model-written, by {_named(self.models)}.")
        if written := self.references.total():
            verb = "is" if written == 1 else "are"
            further = counted(written, "further reference")
            if len(self.models) == 1 and self.models.keys() == self.references.keys():
                sentences.append(f"So {verb} {further}.")
            else:
                sentences.append(f"{further} {verb} model-written, by {_named(self.references)}.")
        if self.unplaced:
            sentences.append(f"Some answers are model-written, by {_named(self.unplaced)}. The rows do not say which.")
        return " ".join(sentences)

    @property
    def checking(self) -> str:
        """How the model-written code was checked."""
        passed = [f"{count:,} passed a check against {kind}" for kind, count in self.model_checks.most_common()]
        if rest := self.models.total() + self.references.total() - self.model_checks.total():
            passed.append(f"{rest:,} passed no check")
        return f"Of the model-written programs, {'; '.join(passed)}." if passed else ""

    @property
    def caveats(self) -> list[str]:
        kinds = " ".join([*map(check_kind, self.checks), *self.model_checks])
        caveats = [caveat for kind, caveat in _CAVEATS.items() if kind in kinds]
        if self.model_checks:
            caveats.append("Nothing checked style, speed or security, and a model tends to solve the easy sources.")
        return ["Passing is evidence, and not proof.", *caveats] if caveats else []

    def _passed_bars(self) -> Iterator[Bar]:
        by_kind: dict[str, list[str]] = {}
        for check in sorted(self.checks, key=_size):
            by_kind.setdefault(check_kind(check), []).extend([check] * self.checks[check])
        for kind, checks in sorted(by_kind.items(), key=lambda pair: -len(pair[1])):
            weakest, median = checks[0], checks[(len(checks) - 1) // 2]
            detail = f"Weakest: {weakest}. Median: {median}." if _size(checks[-1]) else ""
            yield Bar(f"passed against {kind}", len(checks), self.answers, detail)

    def charts(self) -> list[BarChart]:
        given = {"came with the data": self.answers - self.models.total()}
        others = [Bar(name, self.verdicts[name], self.answers) for name in (FAILED, UNVERIFIED, _UNCHECKED)]
        verdicts = [*self._passed_bars(), *(bar for bar in others if bar.part)]
        return [
            BarChart(
                "Who wrote the answers",
                "The rows that have an answer, in all splits.",
                "answers",
                shares({**self.models, **given}) if self.models else [],
            ),
            BarChart(
                "How the answers were checked",
                "The verdict that each row holds for its answer, in all splits.",
                "answers",
                verdicts if self.verdicts[_UNCHECKED] < self.answers else [],
            ),
        ]


def authorship_of(splits: Iterable[Dataset], record: DatasetRecord) -> Authorship:
    """The rows' columns decide, since a merge or an export can lose the record of how they were made."""
    found, has_column = Authorship(), False
    for rows in splits:
        has_column |= "target_model" in rows.column_names
        for row in rows_of(rows.select_columns([name for name in _READ if name in rows.column_names])):
            if not row["target"].strip():
                continue
            verdict, check = str(row.get("target_verdict")), str(row.get("target_check") or "an unnamed check")
            found.answers += 1
            found.verdicts[verdict if verdict in (PASSED, FAILED, UNVERIFIED) else _UNCHECKED] += 1
            found.checks.update([check] * (verdict == PASSED))
            if model := row.get("target_model"):
                found.models[redact(model)] += 1
                found.model_checks.update([check_kind(check)] * (verdict == PASSED))
            further = reference_verdicts(row)
            found.failed_references += list(further.values()).count(FAILED)
            for code, writer, judgement in judged_drafts(row):
                if judgement.passed and code in further:
                    found.references[redact(writer or "an unnamed model")] += 1
                    kind = check_kind(judgement.check or "an unnamed check")
                    found.model_checks.update([kind] * (further[code] in (None, PASSED)))
    for summary in filter(None, map(accept_summary, () if has_column else all_steps(record["steps"]))):
        found.unplaced.update(redact(summary.models))
    return found
