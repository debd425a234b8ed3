"""The ISAGWR paper's rewriting: mask the tokens that the reviewer doubts, and generate again from the masked draft."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.search import Candidate, Proposals, Search
from sagkit.languages.masks import Span, mask_spans
from sagkit.reviewers.base import Draft, DraftReview, Reviewer


@dataclass
class Masking:
    """Masks tokens whose probability is under `threshold`, for up to `rounds` or until the code stops changing."""

    drafter: CachedDrafter
    reviewer: Reviewer
    sampling: Sampling
    threshold: float | None
    rounds: int
    keeps_best: ClassVar[bool] = False

    def _is_open(self, search: Search) -> bool:
        last = search.candidates[-1]
        return search.rounds < self.rounds and not (last.parent and last.parent.code == last.code)

    def _masks(self, code: str, review: DraftReview) -> tuple[Span, ...]:
        labels = [probability >= self.threshold for probability in review.probabilities] if self.threshold else []
        return tuple(mask_spans(code, labels)) if labels else ()

    def propose(self, searches: Sequence[Search]) -> Proposals:
        searches = list(filter(self._is_open, searches))
        drafts = [Draft(search.prompt.source, search.candidates[-1].code, search.row) for search in searches]
        reviews = self.reviewer.review(drafts)
        prompts = [
            Prompt(draft.source, draft.code, self._masks(draft.code, review), search.sample)
            for search, draft, review in zip(searches, drafts, reviews, strict=True)
        ]
        proposals, rewrites = [], self.drafter.draft(prompts, self.sampling)
        for search, prompt, review, rewrite in zip(searches, prompts, reviews, rewrites, strict=True):
            candidate = Candidate(*rewrite, parent=search.candidates[-1], masks=tuple(prompt.mask_spans))
            candidate.input_cut |= review.truncated
            proposals.append((search, candidate))
        return proposals
