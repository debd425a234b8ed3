"""Tuning the inference settings on validation: the number of hits, the threshold and the number of rounds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from datasets import Dataset

from sagkit.core.progress import note
from sagkit.data.schema.rows import column
from sagkit.inference.predictor import Hits, Predictor
from sagkit.inference.round_scores import Passes, RoundScores, pass_rate, score_rounds
from sagkit.inference.traces import Trace
from sagkit.languages.alignment import align
from sagkit.metrics.scoring import text_scores
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.reviewers.base import Draft
from sagkit.runs.manifest import ErrorDetection, HistoryEntry, HitScores
from sagkit.trainers.setup.settings import SelectionSettings


def error_detection(probabilities: Sequence[float], labels: Sequence[int], threshold: float) -> ErrorDetection:
    masked = [label for probability, label in zip(probabilities, labels, strict=True) if probability < threshold]
    found, wrong = masked.count(0), labels.count(0)
    return ErrorDetection(
        threshold=threshold,
        precision=100 * found / len(masked) if masked else None,
        recall=100 * found / wrong if wrong else None,
        tokens=len(labels),
        wrong_tokens=wrong,
        masked_tokens=len(masked),
    )


class ValidationMetric(NamedTuple):
    """The metric for model selection: the pass rate if the rows have tests, and otherwise a text metric."""

    references: Sequence[Sequence[str]]
    protocol: str
    passes: Passes | None
    name: str
    language: str | None = None


def best_candidate(candidates: Sequence[RoundScores], metric: str = "bleu") -> RoundScores:
    """Return the best scores. Ties go to the fewest rounds, and then to the threshold nearest to 0.5."""
    return max(
        candidates, key=lambda scores: (getattr(scores, metric), -scores.round, -abs((scores.threshold or 0.5) - 0.5))
    )


def choose_rounds(
    traces: Mapping[float, Sequence[Trace]] | Mapping[float | None, Sequence[Trace]],
    metric: ValidationMetric,
    settings: SelectionSettings,
) -> HistoryEntry:
    """Choose the threshold and round. Unless the metric is set to BLEU, rewriting must fix more rows than it breaks."""
    candidates, allowed = [], []
    for threshold, traced in traces.items():
        balance = 0
        for scores in score_rounds(
            traced, metric.references, settings.max_rounds, metric.protocol, metric.passes, metric.language
        ):
            scores.threshold, balance = threshold, balance + (scores.mended or 0) - (scores.broken or 0)
            candidates.append(scores)
            allowed += [scores] * (balance > 0 or not scores.round or settings.metric == "bleu")
    # The threshold is the best for rewriting even where round 0 wins, since `--rounds` can still ask for more.
    rounds = best_candidate(allowed, metric.name).round
    threshold = best_candidate(
        [scores for scores in (allowed if rounds else candidates) if scores.round], metric.name
    ).threshold
    note(f"Validation chose round {rounds}" + (f" and threshold {threshold}." if threshold else "."))
    rows = len(metric.references)
    return HistoryEntry(
        stage="selection", epoch=0, rows=rows, hits=1, threshold=threshold, rounds=rounds, candidates=candidates
    )


def select_inference(
    predictor: Predictor,
    memory: RetrievalMemory | None,
    validation: Dataset,
    settings: SelectionSettings,
    metric: ValidationMetric,
    *,
    reviews: bool,
) -> HistoryEntry:
    """Choose the inference settings, and record every score tried and the reviewer's precision and recall."""
    sources, groups, references = (column(validation, name) for name in ("source", "group", "references"))
    hits: Hits = [[draft] for draft in column(validation, "draft")]
    picks, count = [], 1
    if reviews and memory and (most := settings.max_hits) > 1:
        hits = memory.hits(sources, groups, most)
        for count in sorted({most, *(2**power for power in range(most.bit_length()))}):
            traces = predictor.predict(sources, [row[:count] for row in hits])
            codes = [trace.prediction for trace in traces]
            bleu, exact_match = text_scores(codes, references, metric.protocol, metric.language)
            picks.append(HitScores(hits=count, bleu=bleu, exact_match=exact_match))
            if metric.passes:
                picks[-1].pass_rate = pass_rate(metric.passes(codes))
        count = max(picks, key=lambda pick: getattr(pick, metric.name)).hits
        hits = [[hit] for hit in predictor.select(sources, [row[:count] for row in hits])]
    if count > 1:
        note(f"Validation chose to pick among the drafts from {count} hits.")

    thresholds: Sequence[float | None] = settings.thresholds if reviews else [None]
    by_threshold = {
        threshold: predictor.predict(sources, hits, predictor.masking(threshold, settings.max_rounds))
        for threshold in thresholds
    }
    entry = choose_rounds(by_threshold, metric, settings)
    entry.hits, entry.picks, entry.reviewer = count, picks, []
    if reviews:
        outputs = [trace.rounds[0].output for trace in by_threshold[thresholds[0]]]
        labels = [label for row in align(outputs, references, metric.language).labels.to_pylist() for label in row]
        reviewed = predictor.reviewer.review(list(map(Draft, sources, outputs)))
        probabilities = [probability for review in reviewed for probability in review.probabilities]
        entry.reviewer = [error_detection(probabilities, labels, threshold) for threshold in settings.thresholds]
    return entry
