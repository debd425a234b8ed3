"""Guided search: after a failing draft come the best answers of a beam search that the copy model guides."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from itertools import islice
from typing import NamedTuple, Self

from datasets import Dataset

from sagkit.core.processes import sharded
from sagkit.data.schema.answers import answered_rows
from sagkit.data.schema.rows import column
from sagkit.engine.tree_search import tree_search
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.budget import Budget
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.lattice import WIDTH, Lattice
from sagkit.inference.proposers.resampling import Resampling
from sagkit.inference.search import Candidate, Proposals, Search
from sagkit.languages.faults import static_faults
from sagkit.languages.imports import with_guessed_imports
from sagkit.reviewers.copy_model import CopyModel

# How many of the lattice's paths are read, so that those with no static fault can go first, and how many are run.
# Later ones pass less often than a sample does.
_PATHS, _TRIED_PATHS = 40, 3
# Smaller batches spend most of their time reading the weights.
_SOURCES_PER_SAVE = 64
_MAX_PAIRS = 2000


class Guide(NamedTuple):
    """The pairs that the copy model learns from, and their languages."""

    sources: tuple[str, ...]
    answers: tuple[str, ...]
    source_language: str | None
    target_language: str | None

    @classmethod
    def of(cls, rows: Dataset, source_language: str | None, target_language: str | None) -> Self:
        """Take the rows that have an answer, or an even spread of them."""
        rows = answered_rows(rows)
        rows = rows.select(range(0, len(rows), 1 + len(rows) // _MAX_PAIRS))
        return cls(tuple(column(rows, "source")), tuple(column(rows, "target")), source_language, target_language)


class _Found(NamedTuple):
    """One source's answers, cheapest first, and how many tokens the whole beam decoded."""

    answers: list[str]
    tokens: int


@lru_cache(1)
def _copy_model(guide: Guide) -> CopyModel:
    return CopyModel.fitted(guide.sources, guide.answers, guide.source_language)


@dataclass
class GuidedSearch(Resampling):
    """Proposes the search's best answers for a row whose first draft fails, and then samples."""

    guide: Guide
    _untried: dict[Search, list[str]] = field(default_factory=dict)

    @cached_property
    def _scope(self) -> tuple[str, str]:
        return self.drafter.scope, hashlib.sha256(repr(self.guide).encode()).hexdigest()

    def _beam_search(self, prompts: Sequence[Prompt]) -> list[_Found]:
        generator, copy_model = self.drafter.generator, _copy_model(self.guide)
        rows = [own.ids for own in generator.prompt_format.encode(prompts, generator.max_input_tokens)]
        text_of = cache(lambda token: generator.tokenizer.token_texts([token])[0])

        def start(number: int) -> Lattice:
            return Lattice(copy_model.start(prompts[number].source), text_of, generator.end_tokens)

        dtype = generator.dtype
        return [
            _Found([generator.tokenizer.decode(ids[:-1]) for ids in islice(lattice.answers(), _PATHS)], lattice.decoded)
            for lattice in tree_search(generator.model, rows, start, dtype, WIDTH, generator.usual_output_tokens)
        ]

    def _found(self, searches: Sequence[Search]) -> dict[Search, _Found]:
        """Sources of similar length go together, since a batch takes as many steps as its longest answer."""
        ordered = sorted(searches, key=lambda search: len(search.prompt.source))
        table = self.drafter.store.table(_Found, *self._scope)
        compute = partial(sharded, lambda shard: self._beam_search(shard) if shard else [])
        found = table.get([search.prompt for search in ordered], compute, _SOURCES_PER_SAVE)
        return dict(zip(ordered, found, strict=True))

    def _worth_trying(self, first: Candidate, answers: Sequence[str]) -> list[str]:
        """The `first` draft is among them if it only lacked an import."""
        language, programs = self.guide.target_language, [first.code] * (not first.output_cut) + [*answers]
        new = dict.fromkeys(map(with_guessed_imports, programs) if language == "python" else programs)
        written = (code for code in new if code.strip() and code != first.code)
        return sorted(written, key=lambda code: bool(static_faults(code, language)))[:_TRIED_PATHS]

    def propose(self, searches: Sequence[Search]) -> Proposals:
        failing = self._failing(searches)
        found = self._found([search for search in failing if not (search.rounds or search.best().input_cut)])
        self._untried |= {search: self._worth_trying(search.best(), own.answers) for search, own in found.items()}
        proposals = dict(super().propose([search for search in failing if not self._untried.get(search)]))
        for search in failing:
            if search not in proposals:
                proposals[search] = Candidate(self._untried[search].pop(0), 0, searched=True)
            if search in found:
                proposals[search].tokens += found[search].tokens
        return list(proposals.items())


def search_under(guide: Guide | None, drafter: CachedDrafter, budget: Budget, sampling: Sampling) -> Resampling:
    """The proposer that spends a budget on a guided search and then samples, or with no `guide` on samples alone."""
    resampling = drafter, budget.verifier, sampling.with_temperature(), budget.candidates - 1
    return GuidedSearch(*resampling, guide) if guide else Resampling(*resampling)
