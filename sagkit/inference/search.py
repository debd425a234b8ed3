"""The test-time search: draft, verify, and ask a proposer for the next candidate, until it has none."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from sagkit.engine.prefill import cached_prompts
from sagkit.engine.teacher_forcing import TokenScores
from sagkit.execution.verdicts import Verdict
from sagkit.execution.verifier import Verifier
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.traces import Attempt, Round, Trace
from sagkit.languages.masks import Span
from sagkit.reviewers.repair_reviewer import RepairReview

# A program that was cut off may still pass a few tests.
CUT = Verdict("compile_error", "The answer was cut off at the output limit.")


@dataclass
class Candidate:
    """One program for a row. A rewrite has a `parent`, and `masks` are the spans of the parent that it replaced."""

    code: str
    tokens: int
    input_cut: bool = False
    output_cut: bool = False
    failure: str = ""
    parent: "Candidate | None" = None
    masks: tuple[Span, ...] = ()
    verdict: Verdict | None = None
    token_scores: TokenScores | None = None
    review: RepairReview | None = None
    searched: bool = False

    @property
    def passed(self) -> bool:
        return bool(self.verdict and self.verdict.passed)

    @property
    def score(self) -> float:
        """The test progress plus the reviewer's log-probability. An unreviewed rewrite ranks last."""
        if self.passed:
            return math.inf
        if self.output_cut or self.failure:
            return -math.inf
        reviewed = self.review.log_probability if self.review else -math.inf if self.parent else 0
        return (self.verdict.progress if self.verdict else 0) + reviewed

    def attempt(self) -> Attempt:
        probability, own = self.review and round(math.exp(self.review.log_probability), 6), self.verdict
        if not own:
            return Attempt(self.code, self.tokens, probability)
        return Attempt(self.code, self.tokens, probability, own.verdict, own.detail, own.counterexample, self.searched)


@dataclass(eq=False)
class Search:
    """The candidates for one `sample` of one `row`. The answer is the best if `keeps_best`, and else the latest."""

    row: int
    prompt: Prompt
    sample: int
    keeps_best: bool
    candidates: list[Candidate] = field(default_factory=list)

    @property
    def rounds(self) -> int:
        """How many candidates have followed the first draft."""
        return len(self.candidates) - 1

    def best(self, count: int | None = None) -> Candidate:
        """Return the answer among the first `count` candidates. The earliest wins a tie."""
        candidates = self.candidates[:count]
        return max(candidates, key=lambda candidate: candidate.score) if self.keeps_best else candidates[-1]

    def trace(self, answer_round: int) -> Trace:
        rounds = []
        for count, candidate in enumerate(self.candidates, 1):
            best, shown = self.best(count), candidate.parent.code if candidate.parent else self.prompt.draft
            attempt = candidate.attempt() if self.keeps_best else None
            cuts = best.input_cut, best.output_cut
            rounds.append(Round(shown, candidate.masks, best.code, *cuts, attempt, best.failure))
        return Trace(self.prompt.source, tuple(rounds), answer_round)


Proposals = Sequence[tuple[Search, Candidate]]


class Proposer(Protocol):
    """A search strategy. With `keeps_best` its candidates compete; otherwise each replaces the one before."""

    keeps_best: ClassVar[bool]

    def propose(self, searches: Sequence[Search]) -> Proposals:
        """Return the next candidate for each search that should continue. Each has just gained a candidate."""


@dataclass
class ByTests:
    """Asks one `Proposer` about the rows that the `verifier` has tests for, and another about the rest."""

    verifier: Verifier
    tested: Proposer
    untested: Proposer
    keeps_best: ClassVar[bool] = True

    def propose(self, searches: Sequence[Search]) -> Proposals:
        has_tests = self.verifier.has_tests
        return [
            *self.tested.propose([search for search in searches if has_tests(search.row)]),
            *self.untested.propose([search for search in searches if not has_tests(search.row)]),
        ]


def verify(verifier: Verifier, proposals: Proposals) -> None:
    """Give each candidate its verdict, if its row has tests."""
    verdicts = verifier.verify([(search.row, candidate.code) for search, candidate in proposals])
    for (_, candidate), verdict in zip(proposals, verdicts, strict=True):
        candidate.verdict = CUT if verdict and verdict.passed and candidate.output_cut else verdict


def run_search(
    drafter: CachedDrafter,
    prompts: Sequence[Prompt],
    sampling: Sampling,
    proposer: Proposer | None = None,
    verifier: Verifier | None = None,
) -> list[Search]:
    """Return a finished search for each prompt, or for each of its `sampling.candidates` in turn."""
    keeps_best, samples = bool(proposer and proposer.keeps_best), range(sampling.candidates)
    searches = [Search(row, prompt, sample, keeps_best) for row, prompt in enumerate(prompts) for sample in samples]
    with cached_prompts() if keeps_best else nullcontext():
        drafts = drafter.draft(sampling.repeated(prompts), sampling)
        proposals: Proposals = [(search, Candidate(*draft)) for search, draft in zip(searches, drafts, strict=True)]
        while proposals:
            if verifier:
                verify(verifier, proposals)
            for search, candidate in proposals:
                search.candidates.append(candidate)
            proposals = proposer.propose([search for search, _ in proposals]) if proposer else ()
    return searches
