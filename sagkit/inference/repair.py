"""Repair: keep a draft up to its most doubtful token, forbid that token, and decode on. The best candidate stands.

It is a best-first search. Each round tries one edit for each row, on whichever of its candidates promises most.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor

from sagkit.engine.reading import ALTERNATIVES, Reading
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Drafter, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.generators.rewriting import Edit, Rewrite, Written, read, rewrite
from sagkit.inference.cache import Cache
from sagkit.inference.candidates import Candidate, Search, drafted
from sagkit.inference.feedback import RowTests
from sagkit.languages.edits import common_start
from sagkit.languages.masks import Span
from sagkit.reviewers.evidence import Evidence, evidence_of
from sagkit.reviewers.repair import RepairReview, RepairReviewer

# For rows and their reviewed candidates, each token's log-probability that an error starts there.
Locator = Callable[[Sequence[tuple[Search, Candidate]]], list[Tensor]]


class Limits(NamedTuple):
    """A row with public tests is rewritten while they fail, and any other while the reviewer is under `threshold`."""

    threshold: float
    rounds: int
    tested_rounds: int = 0


def doubt(reading: Reading) -> Tensor:
    """The log-probability that the generator would have sampled another token."""
    return reading.alternative_log_probabilities.logsumexp(1)


def _edits(candidate: Candidate) -> Iterator[tuple[float, tuple[str | int, ...], int, int]]:
    """Each edit's promise, identity, position and token, best first."""
    reading, review = candidate.reading, candidate.review
    if reading is None or review is None or not len(review.errors):
        return
    promises = review.errors.log_softmax(0)[:, None] + reading.alternative_log_probabilities.log_softmax(1)
    for promise, place in zip(
        *(part.tolist() for part in promises.flatten().sort(descending=True, stable=True)), strict=True
    ):
        position, rank = divmod(place, ALTERNATIVES)
        start, token = reading.span(position)[0], reading.alternatives[position][rank]
        before = candidate.code[:start].split("\n")
        # Candidates share most of their lines, so an edit is known by its line and the one before.
        yield candidate.merit + promise, (*before[-2:], token), position, token


def _next_edit(search: Search) -> tuple[Candidate, Edit] | None:
    offers = []
    for candidate in search.candidates:
        if offer := next((edit for edit in _edits(candidate) if edit[1] not in search.tried), None):
            offers.append((offer, candidate))
    if not offers:
        return None
    (_, identity, position, token), parent = max(offers, key=lambda pair: pair[0][0])
    assert parent.reading is not None
    search.tried |= {identity, (*identity[:-1], parent.reading.ids[position])}
    return parent, Edit(search.prompt, parent.code, position, token)


def _mask(draft: str, start: int, code: str) -> Span:
    """From `start` to where the two have the same ending."""
    return start, len(draft) - common_start(draft[start:][::-1], code[start:][::-1])


class Repairer:
    """With no `reviewer`, the generator's own confidence does its work. A `locator` stands in for its masks alone.

    A `drafter` writes the first drafts in the generator's place.
    """

    def __init__(
        self,
        generator: Generator,
        reviewer: RepairReviewer | None,
        language: str | None,
        cache: Cache,
        locator: Locator | None = None,
        drafter: Drafter | None = None,
    ) -> None:
        self._generator, self._reviewer, self._language = generator, reviewer, language
        self._cache, self._locator, self._drafter = cache, locator, drafter or generator

    def evidence(self, pairs: Sequence[tuple[Search, Candidate]]) -> list[Evidence]:
        """It also gives each candidate its reading."""
        drafts, found = [Written(search.prompt, candidate.code) for search, candidate in pairs], []
        for (search, one), reading in zip(
            pairs, self._cache.get(Reading, drafts, partial(read, self._generator)), strict=True
        ):
            one.reading, failure = reading, one.feedback.as_verdict() if one.feedback and not one.passed else None
            found.append(evidence_of(search.prompt.source, one.code, reading, self._language, failure))
        return found

    def _review(self, pairs: Sequence[tuple[Search, Candidate]]) -> None:
        evidence = self.evidence(pairs)
        if self._reviewer:
            reviews = self._reviewer.review(evidence)
        else:
            readings = [candidate.reading for _, candidate in pairs if candidate.reading]
            reviews = [RepairReview(float(one.log_probabilities.sum()), doubt(one)) for one in readings]
        for (_, candidate), review in zip(pairs, reviews, strict=True):
            candidate.review = review
        if self._locator:
            for (_, candidate), review, errors in zip(pairs, reviews, self._locator(pairs), strict=True):
                candidate.review = review._replace(errors=errors)

    def _assess(self, pairs: Sequence[tuple[Search, Candidate]], tests: RowTests | None, reviews: bool) -> None:
        """Test and review new candidates. One that passes, repeats another or is a step back needs no review."""
        answers, open_pairs = [(search.row, candidate.code) for search, candidate in pairs], []
        for (search, one), feedback in zip(
            pairs, tests.run(self._cache, answers) if tests else [None] * len(pairs), strict=True
        ):
            one.feedback, before = feedback, one.parent and one.parent.feedback
            is_step_back = feedback and before and feedback.progress < before.progress
            if not (one.passed or is_step_back or any(other.code == one.code for other in search.candidates)):
                open_pairs.append((search, one))
            search.candidates.append(one)
        if reviews:
            self._review(open_pairs)

    @staticmethod
    def _is_open(search: Search, limits: Limits) -> bool:
        best, done = search.best(), len(search.candidates) - 1
        if best.feedback:
            return done < limits.tested_rounds and not best.passed
        return done < limits.rounds and bool(best.review and best.review.log_probability < math.log(limits.threshold))

    def repair(
        self, prompts: Sequence[Prompt], limits: Limits, tests: RowTests | None = None, sampling: Sampling | None = None
    ) -> list[Search]:
        """A search for each of `prompts`, or for each of its `sampling.candidates` in turn."""
        sampling = sampling or Sampling()
        firsts = sampling.repeated(prompts)
        searches = [Search(at // sampling.candidates, prompt._replace(sample=0)) for at, prompt in enumerate(firsts)]
        pairs = list(zip(searches, drafted(self._drafter, self._cache, firsts, sampling), strict=True))
        while pairs:
            self._assess(pairs, tests, reviews=bool(limits.rounds or limits.tested_rounds))
            planned = [
                (search, step) for search, _ in pairs if self._is_open(search, limits) and (step := _next_edit(search))
            ]
            rewrites = self._cache.get(Rewrite, [edit for _, (_, edit) in planned], partial(rewrite, self._generator))
            pairs = []
            for (search, (parent, edit)), (code, tokens, output_cut) in zip(planned, rewrites, strict=True):
                assert parent.reading is not None
                mask = _mask(parent.code, parent.reading.span(edit.position)[0], code)
                pairs.append((search, Candidate(code, tokens, parent.input_cut, output_cut, parent, mask)))
        return searches
