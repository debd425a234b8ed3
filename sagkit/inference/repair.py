"""Repair: keep a draft up to its most doubtful token, forbid that token, and decode on. The best candidate stands.

It is a best-first search. Each round tries one edit for each row, on whichever of its candidates promises most.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor

from sagkit.engine.prefill import cached_prompts
from sagkit.engine.teacher_forcing import ALTERNATIVES, Reading
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Drafter, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.generators.rewriting import Edit, Rewrite, Written, read, rewrite
from sagkit.inference.cache import Cache
from sagkit.inference.candidates import Candidate, Search, drafted
from sagkit.inference.feedback import PublicTests
from sagkit.languages.edits import common_start
from sagkit.reviewers.repair_features import Evidence
from sagkit.reviewers.repair_reviewer import RepairReviewer

# For rows and their reviewed candidates, each token's log-probability that an error starts there.
Locator = Callable[[Sequence[tuple[Search, Candidate]]], list[Tensor]]


class Limits(NamedTuple):
    """A row with public tests is rewritten while they fail, and any other while the reviewer is under `threshold`."""

    threshold: float
    rounds: int
    tested_rounds: int = 0


class _Offer(NamedTuple):
    """`place` is the text before the edit, from the start of the line above. Candidates share most of their lines."""

    promise: float
    place: str
    replaced: int
    edit: Edit
    parent: Candidate


def _best_offer(search: Search, parent: Candidate) -> _Offer | None:
    """The likeliest edit of `parent` that has not been tried, and does not lead into another candidate."""
    reading, review = parent.reading, parent.review
    if reading is None or review is None or not len(review.errors):
        return None
    promises, order = (
        (review.errors.log_softmax(0)[:, None] + review.choices).flatten().sort(descending=True, stable=True)
    )
    for promise, number in zip(promises.tolist(), order.tolist(), strict=True):
        position, rank = divmod(number, ALTERNATIVES)
        kept, token = parent.code[: reading.span(position)[0]], reading.alternatives[position][rank]
        place, start = "\n".join(kept.split("\n")[-2:]), kept + reading.alternative_texts[position][rank]
        is_known = not parent.code.startswith(start) and any(one.code.startswith(start) for one in search.candidates)
        if not is_known and (place, token) not in search.tried:
            edit = Edit(search.prompt, parent.code, position, token)
            return _Offer(parent.merit + promise, place, reading.ids[position], edit, parent)
    return None


def _next_offer(search: Search) -> _Offer | None:
    offers = filter(None, (_best_offer(search, candidate) for candidate in search.candidates))
    if best := max(offers, key=lambda offer: offer.promise, default=None):
        search.tried |= {(best.place, best.edit.token), (best.place, best.replaced)}
    return best


def _child(offer: _Offer, rewritten: Rewrite) -> Candidate:
    """Its mask runs from the edit to where the two have the same ending."""
    parent, (code, tokens, output_cut) = offer.parent, rewritten
    assert parent.reading is not None
    start = parent.reading.span(offer.edit.position)[0]
    end = len(parent.code) - common_start(parent.code[start:][::-1], code[start:][::-1])
    return Candidate(code, tokens, parent.input_cut, output_cut, parent, (start, end))


class Repairer:
    """A `locator` stands in for the reviewer's choice of edits, and a `drafter` for the generator's first drafts."""

    def __init__(
        self,
        generator: Generator,
        reviewer: RepairReviewer,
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
            found.append(self._reviewer.evidence(search.prompt.source, one.code, reading, self._language, failure))
        return found

    def _review(self, pairs: Sequence[tuple[Search, Candidate]]) -> None:
        for (_, candidate), review in zip(pairs, self._reviewer.review(self.evidence(pairs)), strict=True):
            candidate.review = review
        for (_, candidate), errors in zip(pairs, self._locator(pairs) if self._locator else (), strict=False):
            assert candidate.review and candidate.reading
            choices = candidate.reading.alternative_log_probabilities.log_softmax(1)
            candidate.review = candidate.review._replace(errors=errors, choices=choices)

    def _assess(self, pairs: Sequence[tuple[Search, Candidate]], tests: PublicTests | None, reviews: bool) -> None:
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

    @cached_prompts()
    def repair(
        self,
        prompts: Sequence[Prompt],
        limits: Limits,
        tests: PublicTests | None = None,
        sampling: Sampling | None = None,
    ) -> list[Search]:
        """A search for each of `prompts`, or for each of its `sampling.candidates` in turn."""
        sampling = sampling or Sampling()
        firsts = sampling.repeated(prompts)
        searches = [Search(at // sampling.candidates, prompt._replace(sample=0)) for at, prompt in enumerate(firsts)]
        pairs = list(zip(searches, drafted(self._drafter, self._cache, firsts, sampling), strict=True))
        while pairs:
            self._assess(pairs, tests, reviews=bool(limits.rounds or limits.tested_rounds))
            still_open = (search for search, _ in pairs if self._is_open(search, limits))
            offers = [(search, offer) for search in still_open if (offer := _next_offer(search))]
            rewrites = self._cache.get(Rewrite, [offer.edit for _, offer in offers], partial(rewrite, self._generator))
            pairs = [(search, _child(offer, one)) for (search, offer), one in zip(offers, rewrites, strict=True)]
        return searches
