"""Guided search: a source's candidates are the best answers of one beam search that the copy model guides."""

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import ClassVar

from sagkit.core.processes import sharded
from sagkit.engine.tree_search import tree_search
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.cached_models import CachedDrafter, Completion
from sagkit.inference.lattice import WIDTH, Lattice
from sagkit.inference.search import Candidate, Proposals, Search
from sagkit.languages.faults import static_faults
from sagkit.languages.imports import with_guessed_imports
from sagkit.models.device import compute_dtype
from sagkit.reviewers.copy_model import CopyModel

# How many of the lattice's paths are read, so that those with no static fault can go first.
_PATHS = 40
# Smaller batches spend most of their time reading the weights.
_SOURCES_PER_SAVE = 64


class GuidedSearch:
    """Proposes up to `budget` candidates for each source, until one passes. The copy model learns from `pairs`."""

    keeps_best: ClassVar[bool] = True

    def __init__(
        self,
        drafter: CachedDrafter,
        pairs: Sequence[tuple[str, str]],
        languages: tuple[str | None, str | None],
        budget: int,
    ) -> None:
        self._generator, self._pairs, self._languages, self._budget = drafter.generator, pairs, languages, budget
        learned_from = hashlib.sha256(repr(pairs).encode()).hexdigest()
        self._answers = drafter.store.table(list[Completion], drafter.scope, learned_from, languages)
        self._text_of = cache(lambda token: drafter.generator.tokenizer.token_texts([token])[0])

    @cached_property
    def _copy_model(self) -> CopyModel:
        sources, answers = zip(*self._pairs, strict=True)
        return CopyModel.fitted(sources, answers, self._languages[0])

    def _ranked(self, lattice: Lattice, input_cut: bool) -> list[Completion]:
        language, found = self._languages[1], dict[str, Completion]()
        for ids in islice(lattice.answers(), _PATHS):
            has_ended = ids[-1] in self._generator.end_tokens
            code = self._generator.tokenizer.decode(ids[: len(ids) - has_ended])
            code = with_guessed_imports(code) if language == "python" else code
            is_cut = not has_ended and len(ids) == self._generator.usual_output_tokens
            found.setdefault(code, Completion(code, len(ids), input_cut, is_cut))
        written = [answer for answer in found.values() if answer.code.strip()] or list(found.values())
        return sorted(written, key=lambda answer: bool(static_faults(answer.code, language)))

    def _search(self, prompts: Sequence[Prompt]) -> list[list[Completion]]:
        generator, copy_model = self._generator, self._copy_model
        inputs = generator.prompt_format.encode(prompts, generator.max_input_tokens)

        def start(number: int) -> Lattice:
            return Lattice(copy_model.start(prompts[number].source), self._text_of, generator.end_tokens)

        dtype, rows = compute_dtype(generator.precision, generator.model.device), [own.ids for own in inputs]
        lattices = tree_search(generator.model, rows, start, dtype, WIDTH, generator.usual_output_tokens)
        return [self._ranked(lattice, own.truncated) for lattice, own in zip(lattices, inputs, strict=True)]

    def _ranked_answers(self, prompts: Sequence[Prompt]) -> list[list[Completion]]:
        """Sources of similar length go together, since a batch takes as many steps as its longest answer."""
        ordered = sorted(prompts, key=lambda prompt: len(prompt.source))
        search = partial(sharded, lambda shard: self._search(shard) if shard else [])
        found = dict(zip(ordered, self._answers.get(ordered, search, _SOURCES_PER_SAVE), strict=True))
        return [found[prompt] for prompt in prompts]

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        return [answers[0] for answers in self._ranked_answers(prompts)]

    def propose(self, searches: Sequence[Search]) -> Proposals:
        failing = [search for search in searches if search.rounds + 1 < self._budget and not search.best().passed]
        ranked = zip(failing, self._ranked_answers([search.prompt for search in failing]), strict=True)
        return [(search, Candidate(*own[search.rounds + 1])) for search, own in ranked if search.rounds + 1 < len(own)]
