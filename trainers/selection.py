"""Choosing the threshold, and the numbers of hits and rounds. Only validation rows take part."""

from collections.abc import Iterator, Sequence
from typing import Any

from sagkit.core.progress import note, warn
from sagkit.data.rows import column
from sagkit.inference.predictor import Refiner
from sagkit.languages.tokens import lcs_labels
from sagkit.metrics.scoring import text_scores
from sagkit.reviewers.network import Reviewer
from sagkit.runs.evaluation import scores_by_round
from sagkit.runs.retrieval_memory import open_memory
from sagkit.trainers.base import Trainer


def error_detection(probabilities: Sequence[float], labels: Sequence[int], threshold: float) -> dict[str, Any]:
    """How well masking below `threshold` finds the wrong tokens, in percent; None where nothing counts."""
    masked = [label for probability, label in zip(probabilities, labels, strict=True) if probability < threshold]
    found, wrong = masked.count(0), labels.count(0)
    return {
        "threshold": threshold,
        "precision": 100 * found / len(masked) if masked else None,
        "recall": 100 * found / wrong if wrong else None,
        "tokens": len(labels),
        "wrong_tokens": wrong,
        "masked_tokens": len(masked),
    }


def best_candidate(candidates: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The highest BLEU; on a tie, the fewest rounds, then the threshold nearest to a half."""
    return max(candidates, key=lambda one: (one["bleu"], -one["round"], -abs((one["threshold"] or 0.5) - 0.5)))


def _picks(trainer: Trainer, refiner: Refiner, most: int) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """The scores of round 0 and the hits that it starts from, when it picks among 1, 2, 4, ... and `most`."""
    sources, groups, references = (column(trainer.validation, name) for name in ("source", "group", "references"))
    hits = open_memory(trainer.folder, trainer.inference["retriever"], trainer.train).hits(sources, groups, most)
    for count in sorted({most, *(2**power for power in range(most.bit_length()))}):
        drafts = refiner.picked(sources, [own[:count] for own in hits])
        outputs = [trace.prediction for trace in refiner.refine(sources, drafts, None, 0)]
        yield {"hits": count, **text_scores(outputs, references, trainer.protocol)}, drafts


def choose_on_validation(trainer: Trainer, reviewer: Reviewer | None) -> None:
    """Set `trainer.inference`, and log every candidate with the reviewer's precision and recall."""
    settings = trainer.settings.selection
    thresholds: Sequence[float | None] = [None] if reviewer is None else settings.thresholds
    trainer.inference |= {"threshold": None if reviewer is None else 0.5, "max_rounds": settings.max_rounds}
    if not len(trainer.validation):
        warn("No validation row is left to choose on, so the run answers with round 0.")
        return

    sources, drafts, references = (column(trainer.validation, name) for name in ("source", "draft", "references"))
    refiner, candidates = Refiner(trainer.generator, reviewer), []
    picks = list(_picks(trainer, refiner, settings.max_hits)) if reviewer and settings.max_hits > 1 else []
    best, drafts = max(picks, key=lambda pick: pick[0]["bleu"], default=({"hits": 1}, drafts))
    for threshold in thresholds:
        traces = refiner.refine(sources, drafts, threshold, settings.max_rounds)
        table = scores_by_round(traces, references, settings.max_rounds, trainer.protocol)
        candidates += [{"threshold": threshold, **line} for line in table]
    # The threshold is the best for rewriting even where round 0 wins, since `--rounds` can still ask for more.
    threshold = best_candidate([one for one in candidates if one["round"]])["threshold"]
    choice = {"hits": best["hits"], "threshold": threshold, "rounds": best_candidate(candidates)["round"]}
    trainer.inference |= choice

    detection = []
    if reviewer is not None:
        outputs = [trace.rounds[0].output for trace in traces]
        labels = [label for row in map(lcs_labels, outputs, references) for label in row]
        probabilities = [value for row, _ in refiner.reviews(zip(sources, outputs, strict=True)) for value in row]
        detection = [error_detection(probabilities, labels, threshold) for threshold in settings.thresholds]
    tried = {"picks": [scores for scores, _ in picks], "candidates": candidates, "reviewer": detection}
    trainer.log("selection", 0, {**choice, "rows": len(sources), **tried})
    if choice["hits"] > 1:
        note(f"Validation chose to pick among the drafts from {choice['hits']} hits.")
    note(f"Validation chose round {choice['rounds']}" + (f" and threshold {threshold}." if threshold else "."))
