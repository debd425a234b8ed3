"""Tuning the inference settings on validation: the number of hits, the threshold and the number of rounds."""

from collections.abc import Mapping, Sequence
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from datasets import Dataset

from sagkit.data.schema.answers import answer_flags
from sagkit.data.schema.rows import column
from sagkit.inference.predictor import Hits, Predictor
from sagkit.inference.round_scores import Passes, RoundScores, pass_rate, score_rounds, scored_code
from sagkit.inference.traces import Trace
from sagkit.languages.alignment import align
from sagkit.metrics.protocols import text_metrics
from sagkit.metrics.scoring import text_scores
from sagkit.metrics.significance import Metric, gain_p_values, mean_of
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.reviewers.base import Draft
from sagkit.runs.manifest import ErrorDetection, HistoryEntry, HitScores
from sagkit.trainers.setup.settings import SelectionSettings

_TRIALS = 10_000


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
    groups: Sequence[str] = ()

    @property
    def known_references(self) -> Sequence[Sequence[str]] | None:
        """The references, or None if the rows have only tests."""
        return self.references if any(answer.strip() for row in self.references for answer in row) else None

    def of(self, codes: Sequence[str]) -> Metric:
        if self.passes:
            metric = mean_of(self.passes(codes))
        else:
            metric = text_metrics(codes, self.references, self.protocol, self.language)[self.name]
        return metric.by_group(self.groups) if self.groups else metric

    def p_values(self, plain: Sequence[str], others: Sequence[Sequence[str]]) -> list[float]:
        """How likely each of the `others` is to gain this much over the `plain` answers by chance, among so many."""
        metrics = {codes: self.of(codes) for codes in map(tuple, others)}
        found = dict(zip(metrics, gain_p_values(self.of(plain), list(metrics.values()), _TRIALS, 0), strict=True))
        return [round(found[tuple(codes)], 4) for codes in others]

    def change(self, plain: RoundScores | HitScores, other: RoundScores | HitScores) -> str:
        before, after = (getattr(scores, self.name) for scores in (plain, other))
        return f"validation {self.name.replace('_', ' ')} from {before:.1f} to {after:.1f} (p = {other.p_value:.2g})"


def _codes(traces: Sequence[Trace], number: int) -> list[str]:
    return [scored_code(trace.after(number)) for trace in traces]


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
    """Choose the threshold and round. Rewriting needs a gain that a paired test supports.

    Unless the metric is set to BLEU, it must also mend more rows than it breaks.
    """
    candidates, rewritten = [], []
    for threshold, traced in traces.items():
        balance = 0
        for scores in score_rounds(
            traced, metric.known_references, settings.max_rounds, metric.protocol, metric.passes, metric.language
        ):
            scores.threshold, balance = threshold, balance + (scores.mended or 0) - (scores.broken or 0)
            candidates.append(scores)
            if scores.round:
                rewritten.append((scores, _codes(traced, scores.round), balance > 0 or settings.metric == "bleu"))
    plain, supported = candidates[0], []
    p_values = metric.p_values(_codes(next(iter(traces.values())), 0), [codes for _, codes, _ in rewritten])
    for (scores, _, mends), p_value in zip(rewritten, p_values, strict=True):
        scores.p_value = p_value
        supported += [scores] * (mends and p_value <= settings.significance)
    rounds = best_candidate([plain, *supported], metric.name).round
    # The threshold is the best for rewriting even where round 0 wins, since `--rounds` can still ask for more.
    best = best_candidate(supported if rounds else [scores for scores, _, _ in rewritten], metric.name)
    tried = f"round {best.round}" + (f" at threshold {best.threshold}" if best.threshold else "")
    if rounds:
        reason = f"Rewriting is on: {tried} takes {metric.change(plain, best)}."
    elif getattr(best, metric.name) <= getattr(plain, metric.name):
        reason = f"Rewriting is off: no round improves validation {metric.name.replace('_', ' ')}."
    else:
        fault = "may be chance" if (best.p_value or 0) > settings.significance else "mends no more rows than it breaks"
        reason = f"Rewriting is off: {tried} takes {metric.change(plain, best)}, which {fault}."
    return HistoryEntry(
        stage="selection",
        epoch=0,
        rows=len(metric.references),
        hits=1,
        threshold=best.threshold,
        rounds=rounds,
        reasons=[reason],
        candidates=candidates,
    )


def choose_hits(
    answers: Mapping[int, Sequence[str]], metric: ValidationMetric, settings: SelectionSettings
) -> tuple[int, list[HitScores], str]:
    """Choose among the `answers` from each number of hits. Return that number, all scores and the reason."""
    picks = []
    for count, codes in answers.items():
        bleu, exact_match = text_scores(codes, metric.references, metric.protocol, metric.language)
        picks.append(HitScores(hits=count, bleu=bleu, exact_match=exact_match))
        if metric.passes:
            picks[-1].pass_rate = pass_rate(metric.passes(codes))
    (plain, *others), supported, score = picks, [], attrgetter(metric.name)
    for pick, p_value in zip(others, metric.p_values(answers[1], [answers[pick.hits] for pick in others]), strict=True):
        pick.p_value = p_value
        supported += [pick] * (p_value <= settings.significance)
    chosen, best = max([plain, *supported], key=score), max(picks, key=score)
    if chosen is not plain:
        reason = f"Picking among drafts is on: {chosen.hits} hits take {metric.change(plain, chosen)}."
    elif best is plain:
        reason = f"Picking among drafts is off: more hits do not improve validation {metric.name.replace('_', ' ')}."
    else:
        reason = (
            f"Picking among drafts is off: {best.hits} hits take {metric.change(plain, best)}, which may be chance."
        )
    return chosen.hits, picks, reason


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
    count, picks, reasons = 1, list[HitScores](), []
    if reviews and memory and (most := settings.max_hits) > 1:
        hits = memory.hits(sources, groups, most)
        answers = {
            tried: _codes(predictor.predict(sources, [row[:tried] for row in hits]), 0)
            for tried in sorted({most, *(2**power for power in range(most.bit_length()))})
        }
        count, picks, reason = choose_hits(answers, metric, settings)
        reasons.append(reason)
        hits = [[hit] for hit in predictor.select(sources, [row[:count] for row in hits])]

    thresholds: Sequence[float | None] = settings.thresholds if reviews else [None]
    by_threshold = {
        threshold: predictor.predict(sources, hits, predictor.masking(threshold, settings.max_rounds))
        for threshold in thresholds
    }
    entry = choose_rounds(by_threshold, metric, settings)
    entry.hits, entry.picks, entry.reasons, entry.reviewer = count, picks, reasons + entry.reasons, []
    if reviews and any(answered := answer_flags(validation)):
        outputs = [trace.rounds[0].output for trace in compress(by_threshold[thresholds[0]], answered)]
        sources, references = list(compress(sources, answered)), list(compress(references, answered))
        labels = [label for row in align(outputs, references, metric.language).labels.to_pylist() for label in row]
        reviewed = predictor.reviewer.review(list(map(Draft, sources, outputs)))
        probabilities = [probability for review in reviewed for probability in review.probabilities]
        entry.reviewer = [error_detection(probabilities, labels, threshold) for threshold in settings.thresholds]
    return entry
