"""The `Reviewer` protocol: token-level error detection on generated code."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Draft(NamedTuple):
    """Code to review. `row` is the index of its source among those being predicted."""

    source: str
    code: str
    row: int = 0


class DraftReview(NamedTuple):
    """The probability that each lexical token is right. If the input was `truncated`, tokens past the limit have 1."""

    probabilities: list[float]
    truncated: bool = False


class Reviewer(Protocol):
    def review(self, drafts: Sequence[Draft]) -> list[DraftReview]: ...
