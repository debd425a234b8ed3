"""The control for repair: sample whole programs again until one passes the public tests."""

from collections.abc import Sequence

from sagkit.engine.prefill import cached_prompts
from sagkit.generators.drafter import Drafter, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.cache import Cache
from sagkit.inference.candidates import Search, drafted
from sagkit.inference.feedback import PublicTests


@cached_prompts()
def resample(
    drafter: Drafter, cache: Cache, prompts: Sequence[Prompt], tests: PublicTests, rounds: int, sampling: Sampling
) -> list[Search]:
    """The greedy draft, and then up to `rounds` samples. If none passes, the one that got furthest stands."""
    searches = failing = [Search(row, prompt) for row, prompt in enumerate(prompts)]
    for number in range(rounds + 1):
        asked = [search.prompt._replace(sample=max(number - 1, 0)) for search in failing]
        candidates = drafted(drafter, cache, asked, sampling if number else Sampling())
        answers = [(search.row, candidate.code) for search, candidate in zip(failing, candidates, strict=True)]
        for search, candidate, feedback in zip(failing, candidates, tests.run(cache, answers), strict=True):
            candidate.feedback = feedback
            search.candidates.append(candidate)
        failing = [search for search in failing if tests.has_tests(search.row) and not search.best().passed]
    return searches
