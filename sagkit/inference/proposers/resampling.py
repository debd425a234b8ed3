"""Resampling: sample whole programs again until one passes the public tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sagkit.execution.verifier import Verifier
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Sampling
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.search import Candidate, Proposals, Search
from sagkit.models.batches import round_up

_SAMPLES_AHEAD = 8


@dataclass
class Resampling:
    """Draws up to `rounds` samples after the first draft, for each row that has tests and has not passed them."""

    drafter: CachedDrafter
    verifier: Verifier
    sampling: Sampling
    rounds: int
    keeps_best: ClassVar[bool] = True

    def _failing(self, searches: Sequence[Search]) -> list[Search]:
        return [
            search
            for search in searches
            if search.rounds < self.rounds and self.verifier.has_tests(search.row) and not search.best().passed
        ]

    def _draft_ahead(self, failing: Sequence[Search]) -> None:
        """Cache several samples of each row that has failed twice. Most of these rows will need them all."""
        if isinstance(self.drafter.model, Generator) and self.drafter.model.shares_prefixes:
            ahead = [
                search.prompt._replace(sample=sample)
                for search in failing
                if search.rounds
                for sample in range(search.rounds, min(round_up(search.rounds, _SAMPLES_AHEAD) + 1, self.rounds))
            ]
            self.drafter.draft(ahead, self.sampling)

    def propose(self, searches: Sequence[Search]) -> Proposals:
        failing = self._failing(searches)
        self._draft_ahead(failing)
        samples = self.drafter.draft(
            [search.prompt._replace(sample=search.rounds) for search in failing], self.sampling
        )
        return [(search, Candidate(*sample)) for search, sample in zip(failing, samples, strict=True)]
