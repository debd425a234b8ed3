"""The report's worked examples: which rows it shows, and what it highlights in each round."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Indel

from sagkit.core.progress import MAX_SHOWN_CHARACTERS, truncated
from sagkit.inference.traces import Round
from sagkit.languages.alignment import lcs_labels
from sagkit.languages.edits import closest
from sagkit.languages.masks import mask_spans
from sagkit.languages.tokens import lexical_tokens
from sagkit.pages.highlighting import Highlighted, highlight
from sagkit.runs.run_folder import StoredPrediction

_OUTCOMES = ("closer", "further", "as close")


class Pane(NamedTuple):
    label: str
    code: Highlighted


class Example(NamedTuple):
    id: str
    source: str
    reference: str
    outcome: str
    rounds: list[list[Pane]]
    answer_round: int


def difference_pane(label: str, code: str, other: str | None, style: str) -> Pane:
    """A pane of `code`, with `style` on the tokens outside its longest common subsequence with `other`."""
    code = truncated(code)
    spans = [] if other is None else mask_spans(code, lcs_labels(code, [truncated(other)]))
    return Pane(label, highlight(code, spans, style))


def similarity(code: str, references: Sequence[str]) -> float:
    """The largest share of tokens that `code` and a reference have on their longest common subsequence."""
    tokens = lexical_tokens(truncated(code))
    return max(Indel.normalized_similarity(tokens, lexical_tokens(truncated(other))) for other in references)


def shown_reference(row: StoredPrediction) -> str:
    return closest(truncated(row.trace.prediction), list(map(truncated, row.references)))


def _outcome(row: StoredPrediction) -> str:
    """Whether the last round is closer to a reference than the first."""
    first, last = (similarity(row.trace.rounds[number].output, row.references) for number in (0, -1))
    return "closer" if last > first else "further" if last < first else "as close"


def _code_panes(number: int, round_: Round) -> list[Pane]:
    draft, output, spans = round_.draft, round_.written, round_.mask_spans
    written = difference_pane(
        "Searched" if round_.attempt and round_.attempt.searched else "Written", output, draft, "added"
    )
    if draft is None:
        return [written]
    if number == 0 or (round_.attempt and not spans):
        return [difference_pane("Retrieved", draft, output, "removed"), written]
    rewrite = Pane("Rewrite, unchanged" if output == draft else "Rewrite", written.code)
    if not spans:
        return [difference_pane("Draft, nothing masked", draft, output, "removed"), rewrite]
    doubted = highlight(truncated(draft), [span for span in spans if span[1] <= MAX_SHOWN_CHARACTERS], "doubted")
    masked = [("<mask>", "mask") if style else (text, "") for text, style in doubted]
    return [Pane("Draft", doubted), Pane("Masked", masked), rewrite]


def _feedback_panes(round_: Round) -> list[Pane]:
    if not (round_.attempt and round_.attempt.finding):
        return []
    label = "Tests" if round_.attempt.verdict else "Review"
    label += "" if round_.written == round_.output else ": an earlier candidate is better"
    return [Pane(label, [(truncated(round_.attempt.finding), "")])]


def _example(row: StoredPrediction, outcome: str) -> Example:
    trace = row.trace
    rounds = [_code_panes(number, round_) + _feedback_panes(round_) for number, round_ in enumerate(trace.rounds)]
    return Example(row.id, truncated(trace.source), shown_reference(row), outcome, rounds, trace.answered_in)


def examples_of(rows: Sequence[StoredPrediction], count: int) -> tuple[list[Example], Counter[str]]:
    """Choose `count` rows, taking each outcome in turn so that failures show too, and count each outcome's rows."""
    masked_first = sorted(rows, key=lambda row: not any(round_.mask_spans for round_ in row.trace.rounds[:2]))
    outcomes = [(row, _outcome(row)) for row in masked_first]
    groups = [[pair for pair in outcomes if pair[1] == outcome] for outcome in _OUTCOMES]
    chosen = list(filter(None, chain.from_iterable(zip_longest(*groups))))[:count]
    return [_example(row, outcome) for row, outcome in chosen], Counter(outcome for _, outcome in outcomes)
