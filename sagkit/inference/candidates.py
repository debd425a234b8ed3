"""One row's candidates, and which of them stands. Repair and resampling share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sagkit.engine.teacher_forcing import Reading
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Drafter, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.cache import Cache
from sagkit.inference.feedback import Feedback
from sagkit.inference.traces import Attempt, Round, Trace
from sagkit.languages.masks import Span
from sagkit.reviewers.repair_reviewer import RepairReview

# What one step of a test's progress is worth, against the reviewer's log-probability.
_PROGRESS_WEIGHT = 1.0


class _Draft(NamedTuple):
    code: str
    tokens: int
    input_cut: bool
    output_cut: bool


@dataclass
class Candidate:
    code: str
    tokens: int
    input_cut: bool = False
    output_cut: bool = False
    parent: "Candidate | None" = None
    mask: Span | None = None
    feedback: Feedback | None = None
    reading: Reading | None = None
    review: RepairReview | None = None

    @property
    def passed(self) -> bool:
        return bool(self.feedback and self.feedback.passed)

    @property
    def merit(self) -> float:
        if self.passed:
            return math.inf
        progress = _PROGRESS_WEIGHT * self.feedback.progress if self.feedback else 0
        return progress + (self.review.log_probability if self.review else -math.inf if self.parent else 0)

    def attempt(self) -> Attempt:
        told = (self.feedback.verdict, self.feedback.detail, self.feedback.test) if self.feedback else ()
        return Attempt(self.code, self.tokens, self.review and round(math.exp(self.review.log_probability), 6), *told)


@dataclass
class Search:
    """`row` is the source's place among those being predicted."""

    row: int
    prompt: Prompt
    candidates: list[Candidate] = field(default_factory=list)
    tried: set[tuple[str, int]] = field(default_factory=set)

    def best(self, count: int | None = None) -> Candidate:
        """Of the first `count`. The earliest wins a tie."""
        return max(self.candidates[:count], key=lambda candidate: candidate.merit)

    def trace(self, answer_round: int) -> Trace:
        rounds = []
        for count, one in enumerate(self.candidates, 1):
            best, draft = self.best(count), one.parent.code if one.parent else self.prompt.draft
            masks = (one.mask,) if one.mask else ()
            rounds.append(Round(draft, masks, best.code, best.input_cut, best.output_cut, one.attempt()))
        return Trace(self.prompt.source, tuple(rounds), answer_round)


def drafted(drafter: Drafter, cache: Cache, prompts: Sequence[Prompt], sampling: Sampling) -> list[Candidate]:
    """A candidate for each prompt. A server's tokens are not counted."""

    def draft(keys: list[tuple[Prompt, Sampling]]) -> list[_Draft]:
        outputs = drafter.draft([prompt for prompt, _ in keys], sampling)
        texts = [output.text for output in outputs]
        counts = map(len, drafter.labels(texts)) if isinstance(drafter, Generator) else [0] * len(texts)
        return [_Draft(text, count, *cuts) for (text, *cuts), count in zip(outputs, counts, strict=True)]

    # A prompt's samples do not depend on how many there are, nor greedy drafts on the seed.
    settled = sampling.model_copy(update={"candidates": 1, "seed": sampling.seed if sampling.temperature else 0})
    return [Candidate(*one) for one in cache.get(_Draft, [(prompt, settled) for prompt in prompts], draft)]
