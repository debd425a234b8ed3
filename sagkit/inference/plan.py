"""The resolved options of one inference call: its sampling, its test-time budget and its proposer."""

from typing import Literal, NamedTuple, Self

from sagkit.core.errors import SagkitError
from sagkit.execution.verifier import Verifier
from sagkit.generators.drafter import Sampling
from sagkit.inference.budget import Budget
from sagkit.inference.config import InferenceConfig


class Plan(NamedTuple):
    """The options of one call. With a `budget`, `config.rounds` applies only to rows that have no public tests."""

    config: InferenceConfig
    sampling: Sampling
    budget: Budget | None = None
    language: str | None = None
    proposer: Literal["mask", "repair", "resample", "guided"] = "mask"

    @classmethod
    def checked(
        cls, config: InferenceConfig, sampling: Sampling, budget: Budget | None, language: str | None, *, guides: bool
    ) -> Self:
        if budget and sampling.candidates > 1:
            raise SagkitError("A budget gives one answer for each row. Leave out either --budget or --candidates.")
        if not budget:
            return cls(config, sampling, budget, language, "repair" if config.repairs else "mask")
        if budget.search == "repair" and not config.repairs:
            raise SagkitError("--repair needs the own generator of a run that was trained with repair.enabled.")
        if config.repairs and budget.search != "resample" and not guides:
            return cls(config, sampling, budget, language, "repair")
        return cls(config, sampling.with_temperature(), budget, language, "guided" if guides else "resample")

    @property
    def first_sampling(self) -> Sampling:
        """The decoding settings of the first draft. Samples only follow the greedy draft."""
        return Sampling() if self.proposer in ("resample", "guided") else self.sampling

    @property
    def verifier(self) -> Verifier | None:
        return self.budget.verifier if self.budget else None

    @property
    def answer_round(self) -> int:
        return self.budget.candidates - 1 if self.budget else self.config.rounds

    @property
    def last_round(self) -> int:
        return self.budget.candidates - 1 if self.budget else self.config.max_rounds

    @property
    def signature(self) -> str:
        return self.sampling.signature + (f"{self.budget.signature}|search:{self.proposer}" if self.budget else "")
