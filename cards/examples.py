"""The report's examples: which rows it shows, and what it highlights in each round."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

from rapidfuzz.distance import Indel

from sagkit.core.progress import printable
from sagkit.inference.traces import Round
from sagkit.languages.alignment import lcs_labels
from sagkit.languages.masks import mask_spans, pieces
from sagkit.languages.tokens import lexical_tokens
from sagkit.runs.run_folder import StoredPrediction

OUTCOMES = ("closer", "further", "as close")
MAX_CHARACTERS = 10_000
# Pieces of code, each with the style that highlights it, or "".
Marked = list[tuple[str, str]]


def shortened(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}\n[cut]"


def _marked(code: str, spans: Sequence[Sequence[int]], style: str) -> Marked:
    code = shortened(code)
    spans = [span for span in spans if span[1] <= MAX_CHARACTERS]
    return [(printable(text), style if is_marked else "") for text, is_marked in pieces(code, spans) if text]


def against(code: str, other: str | None, style: str) -> Marked:
    """`code`, with the tokens that `other` lacks highlighted."""
    code = shortened(code)
    return _marked(code, [] if other is None else mask_spans(code, lcs_labels(code, [shortened(other)])), style)


def similarity(code: str, references: Sequence[str]) -> list[float]:
    """For each reference, the share of both texts' tokens that lie on their longest common subsequence."""
    tokens = lexical_tokens(shortened(code))
    return [Indel.normalized_similarity(tokens, lexical_tokens(shortened(other))) for other in references]


def nearest_reference(row: StoredPrediction) -> str:
    nearness = similarity(row.trace.prediction, row.references)
    return row.references[nearness.index(max(nearness))]


def outcome_of(row: StoredPrediction) -> str:
    """Where rewriting took the row: how near its last round is to a reference, against its first."""
    first, last = (max(similarity(row.trace.rounds[at].output, row.references)) for at in (0, -1))
    return OUTCOMES[0 if last > first else 1 if last < first else 2]


def _panes(number: int, one: Round) -> list[tuple[str, Marked]]:
    draft, output, spans = one.draft, one.written, one.mask_spans
    written = against(output, draft, "added")
    if draft is None:
        return [("Written", written)]
    if number == 0 or (one.attempt and not spans):
        return [("Retrieved", against(draft, output, "removed")), ("Written", written)]
    rewrite = ("Rewrite, unchanged" if output == draft else "Rewrite", written)
    if not spans:
        return [("Draft, nothing masked", against(draft, output, "removed")), rewrite]
    doubted = _marked(draft, spans, "doubted")
    masked = [("<mask>", "mask") if style else (text, "") for text, style in doubted]
    return [("Draft", doubted), ("Masked", masked), rewrite]


def _finding(one: Round) -> list[tuple[str, Marked]]:
    if not (one.attempt and one.attempt.finding):
        return []
    label = ("Public tests" if one.attempt.verdict else "Review") + ": not kept" * (one.written != one.output)
    return [(label, _marked(one.attempt.finding, (), ""))]


def _example(row: StoredPrediction, outcome: str) -> dict[str, Any]:
    rounds = [_panes(number, one) + _finding(one) for number, one in enumerate(row.trace.rounds)]
    return {
        "id": printable(row.id),
        "source": printable(shortened(row.trace.source)),
        "reference": printable(shortened(nearest_reference(row))),
        "outcome": outcome,
        "rounds": rounds,
        "answer": min(row.trace.answer_round, len(rounds) - 1),
        "first_shown": min(1, len(rounds) - 1),
    }


def examples_of(rows: Sequence[StoredPrediction], count: int) -> tuple[list[dict[str, Any]], dict[str, int]]:
    """Rows of each outcome in turn, so that failures show as well; and how many rows have each."""
    by_outcome: dict[str, list[tuple[StoredPrediction, str]]] = {outcome: [] for outcome in OUTCOMES}
    for row in sorted(rows, key=lambda row: not any(one.mask_spans for one in row.trace.rounds[:2])):
        by_outcome[outcome := outcome_of(row)].append((row, outcome))
    chosen = list(filter(None, chain.from_iterable(zip_longest(*by_outcome.values()))))[:count]
    return [_example(*one) for one in chosen], {outcome: len(members) for outcome, members in by_outcome.items()}
