"""Inference: retrieve, draft, select, and then review and rewrite."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from sagkit.generators.drafter import Drafter, Output, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.config import InferenceConfig
from sagkit.inference.mbr import mbr_utilities
from sagkit.inference.traces import Round, Trace
from sagkit.languages.masks import mask_spans
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.reviewers.base import Draft, DraftReview, Reviewer

K = TypeVar("K")
V = TypeVar("V")
Hits = Sequence[Sequence[str]]


def _cached(cache: dict[K, V], keys: Iterable[K], compute: Callable[[list[K]], list[V]]) -> list[V]:
    wanted = list(keys)
    if new := [key for key in dict.fromkeys(wanted) if key not in cache]:
        cache.update(zip(new, compute(new), strict=True))
    return [cache[key] for key in wanted]


class Predictor:
    """Turns sources into traces. With no `drafter` it answers with the top hit.

    It caches every draft and review, so trying many thresholds costs little. Make a new one when weights change.
    """

    def __init__(
        self,
        drafter: Drafter | None,
        memory: RetrievalMemory | None = None,
        reviewer: Reviewer | None = None,
        sampling: Sampling | None = None,
    ) -> None:
        self._drafter, self._memory, self._reviewer, self._sampling = drafter, memory, reviewer, sampling or Sampling()
        self._outputs: dict[Sampling, dict[Prompt, Output]] = {}
        self._reviews: dict[Draft, DraftReview] = {}

    def retrieve(
        self, sources: Sequence[str], groups: Sequence[str], count: int, *, training: bool = False, rank: int = 1
    ) -> Hits | None:
        """`RetrievalMemory.hits`, or None for a method that reads no draft."""
        return self._memory.hits(sources, groups, count, training=training, rank=rank) if self._memory else None

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling | None = None) -> list[Output]:
        if (drafter := self._drafter) is None:
            return [Output(prompt.draft or "", False, False) for prompt in prompts]
        used = sampling or self._sampling
        return _cached(self._outputs.setdefault(used, {}), prompts, lambda new: drafter.draft(new, used))

    def review(self, drafts: Sequence[Draft]) -> list[DraftReview]:
        if self._reviewer is None:
            return [DraftReview([])] * len(drafts)
        return _cached(self._reviews, (Draft(draft.source, draft.code) for draft in drafts), self._reviewer.review)

    def select(self, sources: Sequence[str], hits: Hits) -> list[str]:
        """For each source, the hit whose unsampled draft has the highest MBR utility. The earliest wins a tie."""
        selected = [row[0] for row in hits]
        choices = {number: [row[0], *filter(None, row[1:])] for number, row in enumerate(hits) if any(row[1:])}
        prompts = [Prompt(sources[number], hit) for number, row in choices.items() for hit in row]
        outputs = self.draft(prompts, Sampling() if self._sampling.temperature else None)
        drafts = [Draft(prompt.source, output.text) for prompt, output in zip(prompts, outputs, strict=True)]
        reviewed = zip((draft.code for draft in drafts), self.review(drafts), strict=True)
        for number, row in choices.items():
            codes, reviews = zip(*islice(reviewed, len(row)), strict=True)
            utilities = mbr_utilities(codes, reviews, row)
            selected[number] = row[utilities.index(max(utilities))]
        return selected

    def prompts(self, sources: Sequence[str], hits: Hits | None) -> list[Prompt]:
        """Each source with the best of its `hits`."""
        drafts: Sequence[str | None] = [None] * len(sources) if hits is None else self.select(sources, hits)
        return list(map(Prompt, sources, drafts))

    def predict(
        self, sources: Sequence[str], hits: Hits | None, config: InferenceConfig, masker: Reviewer | None = None
    ) -> list[Trace]:
        """Round 0 from the best of each source's `hits`, then the rewrites. A `masker` stands in for the reviewer.

        Each candidate of a source has its own trace, and they come in turn.
        """
        firsts = self._sampling.repeated(self.prompts(sources, hits))
        rounds = [[Round(first.draft, (), *output)] for first, output in zip(firsts, self.draft(firsts), strict=True)]
        count = self._sampling.candidates
        changing = {at: Draft(first.source, rounds[at][0].output, at // count) for at, first in enumerate(firsts)}
        for _ in range(config.max_rounds):
            reviews = dict(zip(changing, (masker or self).review(list(changing.values())), strict=True))
            prompts = [_masked(changing[at], review, config.threshold, at % count) for at, review in reviews.items()]
            for at, prompt, (text, input_cut, output_cut) in zip(reviews, prompts, self.draft(prompts), strict=True):
                draft, spans = changing.pop(at), tuple(prompt.mask_spans)
                rounds[at].append(Round(draft.code, spans, text, input_cut or reviews[at].truncated, output_cut))
                if text != draft.code:
                    changing[at] = draft._replace(code=text)
        return [Trace(first.source, tuple(row), config.rounds) for first, row in zip(firsts, rounds, strict=True)]

    def warn_truncated(self, traces: Sequence[Trace]) -> None:
        answers = (trace.after(trace.answer_round) for trace in traces)
        if self._drafter:
            self._drafter.warn_truncated([Output(a.output, a.input_cut, a.output_cut) for a in answers], "answers")


def _masked(draft: Draft, review: DraftReview, threshold: float | None, sample: int) -> Prompt:
    labels = [probability >= threshold for probability in review.probabilities] if threshold else []
    return Prompt(draft.source, draft.code, tuple(mask_spans(draft.code, labels)) if labels else (), sample=sample)
