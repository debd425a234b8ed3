"""From a run's parts to traces: by the paper's rewriting, by repair, or by resampling."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.generators.drafter import USUAL_TEMPERATURE, Sampling
from sagkit.inference.budget import Budget
from sagkit.inference.cache import Cache
from sagkit.inference.config import InferenceConfig
from sagkit.inference.predictor import Hits, Predictor
from sagkit.inference.repair import Limits, Locator, Repairer
from sagkit.inference.resampling import resample
from sagkit.inference.traces import Trace
from sagkit.reviewers.base import Reviewer

if TYPE_CHECKING:
    from sagkit.runs.run import Run


class Plan(NamedTuple):
    """How to answer. Under a `budget`, the `config`'s rounds are for rows that have no public tests."""

    config: InferenceConfig
    sampling: Sampling
    budget: Budget | None
    language: str | None

    @classmethod
    def checked(
        cls, config: InferenceConfig, sampling: Sampling, budget: Budget | None, language: str | None
    ) -> "Plan":
        if budget and sampling.candidates > 1:
            raise SagkitError("A budget gives one answer for each row. Leave out either --budget or --candidates.")
        if budget and (budget.resamples or not config.repairs):
            budget = budget._replace(resamples=True)
            sampling = sampling.model_copy(update={"temperature": sampling.temperature or USUAL_TEMPERATURE})
        return cls(config, sampling, budget, language)

    @property
    def rounds(self) -> tuple[int, int]:
        """The round that answers, and the last."""
        return (self.budget.candidates - 1,) * 2 if self.budget else (self.config.rounds, self.config.max_rounds)

    @property
    def signature(self) -> str:
        return self.sampling.signature + (self.budget.signature if self.budget else "")


def answer(
    run: "Run",
    predictor: Predictor,
    sources: Sequence[str],
    hits: Hits | None,
    plan: Plan,
    cache: Cache,
    masker: Reviewer | None = None,
    locator: Locator | None = None,
) -> list[Trace]:
    """A `masker` stands in for the paper's reviewer, and a `locator` for the masks of the repair reviewer."""
    config, sampling, budget, language = plan
    answer_round, last = plan.rounds
    if budget and budget.resamples:
        drafter = run.server or run.generator
        searches = resample(drafter, cache, predictor.prompts(sources, hits), budget.tests, last, sampling)
    elif config.repairs:
        repairer = Repairer(run.generator, run.repair_reviewer, language, cache, locator, run.server)
        limits = Limits(config.threshold or 1, min(config.rounds, last) if budget else last, last if budget else 0)
        searches = repairer.repair(predictor.prompts(sources, hits), limits, budget and budget.tests, sampling)
    else:
        return predictor.predict(sources, hits, config, masker)
    return [search.trace(answer_round) for search in searches]
