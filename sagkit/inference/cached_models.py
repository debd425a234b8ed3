"""Caching wrappers for a drafter and a reviewer, so that no result is computed twice."""

import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from sagkit.core.store import Store
from sagkit.engine.teacher_forcing import TokenScores
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Drafter, Sampling
from sagkit.generators.prompts import Prompt, Task
from sagkit.generators.rewriting import Edit, PromptCompletion, Rewrite, rewrite, score_tokens
from sagkit.reviewers.base import Draft, DraftReview, Reviewer

# A job's store starts every call with small batches, which decode slowly. So a later call starts from the last one's
# rate. The limit is below a plain store's batch, which must not depend on time.
_SECONDS_PER_BATCH, _LARGEST_FIRST_BATCH = 30, 512


class Completion(NamedTuple):
    """A drafter's output, with the number of tokens that it generated. For a server that number is 0."""

    code: str
    tokens: int
    input_cut: bool
    output_cut: bool
    failure: str = ""


class CachedDrafter:
    """Caches a drafter's results. Only a store on disk is keyed by the weights, so discard others with them."""

    def __init__(self, model: Drafter, store: Store | None = None, task: Task | None = None) -> None:
        self.model, self.store, self._task = model, store or Store(), task
        self._first_batch = 1

    @cached_property
    def scope(self) -> str:
        # Hashing a large model takes seconds.
        return self.model.fingerprint() if self.store.path else type(self.model).__name__

    @property
    def generator(self) -> Generator:
        assert isinstance(self.model, Generator)
        return self.model

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        def compute(new: list[Prompt]) -> list[Completion]:
            began, outputs = time.monotonic(), self.model.draft(new, sampling)
            rate = len(new) / max(time.monotonic() - began, 1e-3)
            self._first_batch = min(int(rate * _SECONDS_PER_BATCH), _LARGEST_FIRST_BATCH)
            texts = [output.text for output in outputs]
            counts = map(len, self.model.labels(texts)) if isinstance(self.model, Generator) else [0] * len(texts)
            return [Completion(output.text, count, *output[1:]) for output, count in zip(outputs, counts, strict=True)]

        # A prompt's samples do not depend on how many there are, nor its greedy draft on the seed.
        decisive = sampling.model_copy(update={"candidates": 1, "seed": sampling.seed if sampling.temperature else 0})
        told = list(map(self._task.applied, prompts)) if self._task else prompts
        return self.store.table(Completion, self.scope, decisive).get(told, compute, self._first_batch)

    def score_tokens(self, completions: Sequence[PromptCompletion]) -> list[TokenScores]:
        return self.store.table(TokenScores, self.scope).get(completions, partial(score_tokens, self.generator))

    def rewrite(self, edits: Sequence[Edit]) -> list[Rewrite]:
        return self.store.table(Rewrite, self.scope).get(edits, partial(rewrite, self.generator))


class CachedReviewer:
    """Caches a reviewer's results in a temporary store. With no `model`, reviews are empty and mask nothing."""

    def __init__(self, model: Reviewer | None) -> None:
        self._model, self._reviews = model, Store().table(DraftReview)

    def review(self, drafts: Sequence[Draft]) -> list[DraftReview]:
        if self._model is None:
            return [DraftReview([])] * len(drafts)
        return self._reviews.get([Draft(draft.source, draft.code) for draft in drafts], self._model.review)
