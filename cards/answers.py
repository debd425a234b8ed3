"""The report's searchable list of all predictions, each tagged as right or wrong, and as mended or broken."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sagkit.cards.examples import Pane, difference_pane, shown_reference
from sagkit.core.progress import truncated
from sagkit.metrics.protocols import text_metrics
from sagkit.runs.run_folder import StoredPrediction

# A row's tags, by whether round 0 and the final answer are right. Rows are listed in this order.
_TAGS = {
    (True, False): ("wrong", "broken"),
    (False, True): ("right", "mended"),
    (False, False): ("wrong",),
    (True, True): ("right",),
}
_MAX_ROWS = 2000


class Answer(NamedTuple):
    id: str
    source: str
    tags: Sequence[str]
    panes: Sequence[Pane]


class Answers(NamedTuple):
    """`rows` may be truncated, but `counts` and `total` cover all rows."""

    rows: Sequence[Answer]
    counts: Counter[str]
    total: int
    by_tests: bool


def _answer(row: StoredPrediction, tags: Sequence[str]) -> Answer:
    first, code, reference = row.trace.rounds[0].output, row.trace.prediction, shown_reference(row)
    panes = [] if first == code else [difference_pane("Round 0", first, code, "removed")]
    panes.append(difference_pane("Answer", code, reference, "removed"))
    panes.append(difference_pane("Reference", reference, code, "added"))
    return Answer(row.id, truncated(row.trace.source), tags, panes)


def answers_of(rows: Sequence[StoredPrediction], protocol: str, language: str | None) -> Answers:
    """A row is right if it passed its tests. If none were run, it is right if it matches a reference."""

    def matches(codes: Sequence[str]) -> list[bool]:
        metric = text_metrics(codes, [row.references for row in rows], protocol, language)["exact_match"]
        return [bool(statistics[0]) for statistics in metric.statistics]

    first_matches = matches([row.trace.rounds[0].output for row in rows])
    final_matches = matches([row.trace.prediction for row in rows])
    tagged = [
        (row, _TAGS[(first, final) if row.passed is None else (bool(row.first_passed), row.passed)])
        for row, first, final in zip(rows, first_matches, final_matches, strict=True)
    ]
    tagged.sort(key=lambda pair: list(_TAGS.values()).index(pair[1]))
    listed = [_answer(row, tags) for row, tags in tagged[:_MAX_ROWS]]
    counts = Counter(tag for _, tags in tagged for tag in tags)
    return Answers(listed, counts, len(rows), by_tests=any(row.passed is not None for row in rows))
