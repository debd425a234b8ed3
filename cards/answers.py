"""The report's list of every answer, in which a reader finds the failures."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sagkit.cards.examples import Marked, against, nearest_reference, shortened
from sagkit.core.progress import printable
from sagkit.metrics.protocols import text_metrics
from sagkit.runs.run_folder import StoredPrediction

KINDS = ("wrong", "mended", "broken", "right")
MAX_ROWS = 2000


class Answer(NamedTuple):
    """`kinds` are of `KINDS`: a broken row is wrong too, and a mended one right."""

    id: str
    source: str
    kinds: Sequence[str]
    panes: Sequence[tuple[str, Marked]]


class Answers(NamedTuple):
    rows: Sequence[Answer]
    counts: Counter[str]
    total: int
    by_tests: bool


def _answer(row: StoredPrediction, kinds: Sequence[str]) -> Answer:
    first, code, reference = row.trace.rounds[0].output, row.trace.prediction, nearest_reference(row)
    panes = [("Round 0", against(first, code, "removed"))] * (first != code)
    panes += [("Answer", against(code, reference, "removed")), ("Reference", against(reference, code, "added"))]
    return Answer(printable(row.id), printable(shortened(row.trace.source)), kinds, panes)


def answers_of(rows: Sequence[StoredPrediction], protocol: str, language: str | None) -> Answers:
    """A row is right if it passes its tests, or with none if it matches a reference. Right ones are cut first."""

    def matches(codes: Sequence[str]) -> list[bool]:
        metric = text_metrics(codes, [row.references for row in rows], protocol, language)["exact_match"]
        return [bool(one[0]) for one in metric.statistics]

    firsts, lasts = (
        matches([row.trace.rounds[0].output for row in rows]),
        matches([row.trace.prediction for row in rows]),
    )
    judged = []
    for row, first, last in zip(rows, firsts, lasts, strict=True):
        was, is_right = (first, last) if row.passed is None else (bool(row.first_passed), row.passed)
        judged.append(
            (row, ["right" if is_right else "wrong", *["mended" if is_right else "broken"] * (was != is_right)])
        )
    judged.sort(key=lambda pair: (-len(pair[1]), pair[1][0] == "right"))
    counts = Counter(kind for _, kinds in judged for kind in kinds)
    return Answers(
        [_answer(*pair) for pair in judged[:MAX_ROWS]], counts, len(rows), any(row.passed is not None for row in rows)
    )
