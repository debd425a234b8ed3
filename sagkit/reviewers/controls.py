"""Ablations of the reviewer: no masks, random masks and oracle masks."""

import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sagkit.languages.alignment import lcs_labels
from sagkit.reviewers.base import Draft, DraftReview, Reviewer

Masks = Literal["reviewer", "none", "random", "confidence", "oracle"]


class MaskControl(NamedTuple):
    """A `Reviewer` that replaces another's probabilities. An oracle reads the rows' `references`."""

    masks: Masks
    reviewer: Reviewer
    references: Sequence[Sequence[str]]
    seed: int
    language: str | None = None

    def review(self, drafts: Sequence[Draft]) -> list[DraftReview]:
        pairs = zip(drafts, self.reviewer.review(drafts), strict=True)
        return [DraftReview(self._control(draft, review.probabilities), review.truncated) for draft, review in pairs]

    def _control(self, draft: Draft, probabilities: list[float]) -> list[float]:
        if self.masks == "oracle":
            return list(map(float, lcs_labels(draft.code, self.references[draft.row], self.language)))
        if self.masks == "random":
            # A cyclic shift keeps the number and the lengths of the masks, and changes only their positions.
            shift = random.Random(f"{self.seed}:{draft.code}").randrange(len(probabilities) or 1)
            return probabilities[shift:] + probabilities[:shift]
        return [1.0] * len(probabilities) if self.masks == "none" else probabilities
