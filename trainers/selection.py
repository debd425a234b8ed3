"""Choosing the number of hits, the threshold and the number of rounds. Only validation rows take part."""

from collections.abc import Sequence

from datasets import Dataset

from sagkit.core.progress import note
from sagkit.data.rows import column
from sagkit.inference.config import InferenceConfig
from sagkit.inference.predictor import Hits, Predictor
from sagkit.inference.traces import RoundScores, score_round
from sagkit.languages.alignment import align
from sagkit.metrics.scoring import text_scores
from sagkit.reviewers.base import Draft
from sagkit.runs.manifest import ErrorDetection, HistoryEntry, HitScores
from sagkit.trainers.settings import SelectionSettings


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


def best_candidate(candidates: Sequence[RoundScores]) -> RoundScores:
    """The highest BLEU; on a tie, the fewest rounds, then the threshold nearest to a half."""
    return max(candidates, key=lambda one: (one.bleu, -one.round, -abs((one.threshold or 0.5) - 0.5)))


def select_inference(
    predictor: Predictor, validation: Dataset, settings: SelectionSettings, protocol: str, *, reviews: bool
) -> HistoryEntry:
    """The choices, with the scores of all that was tried and the reviewer's precision and recall."""
    sources, groups, references = (column(validation, name) for name in ("source", "group", "references"))
    hits: Hits = [[draft] for draft in column(validation, "draft")]
    picks, count = [], 1
    if reviews and (most := settings.max_hits) > 1:
        hits = predictor.retrieve(sources, groups, most) or hits
        for count in sorted({most, *(2**power for power in range(most.bit_length()))}):
            traces = predictor.predict(sources, [row[:count] for row in hits], InferenceConfig())
            bleu, exact_match = text_scores([trace.prediction for trace in traces], references, protocol)
            picks.append(HitScores(hits=count, bleu=bleu, exact_match=exact_match))
        count = max(picks, key=lambda pick: pick.bleu).hits
        hits = [[hit] for hit in predictor.select(sources, [row[:count] for row in hits])]

    candidates = []
    for threshold in settings.thresholds if reviews else [None]:
        traces = predictor.predict(sources, hits, InferenceConfig(threshold=threshold, max_rounds=settings.max_rounds))
        for number in range(settings.max_rounds + 1):
            candidates.append(score_round(traces, references, number, protocol))
            candidates[-1].threshold = threshold
    # The threshold is the best for rewriting even where round 0 wins, since `--rounds` can still ask for more.
    threshold = best_candidate([one for one in candidates if one.round]).threshold
    rounds = best_candidate(candidates).round

    detection = []
    if reviews:
        outputs = [trace.rounds[0].output for trace in traces]
        labels = [label for row in align(outputs, references).labels.to_pylist() for label in row]
        reviewed = predictor.review(list(map(Draft, sources, outputs)))
        probabilities = [probability for review in reviewed for probability in review.probabilities]
        detection = [error_detection(probabilities, labels, threshold) for threshold in settings.thresholds]
    if count > 1:
        note(f"Validation chose to pick among the drafts from {count} hits.")
    note(f"Validation chose round {rounds}" + (f" and threshold {threshold}." if threshold else "."))
    entry = HistoryEntry(stage="selection", epoch=0, rows=len(sources), hits=count, threshold=threshold, rounds=rounds)
    entry.picks, entry.candidates, entry.reviewer = picks, candidates, detection
    return entry
