"""The `Drafter` protocol, which local models and servers implement to generate code, and its decoding settings."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from pydantic import Field

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Settings
from sagkit.generators.prompts import Prompt

MAX_CANDIDATES = 1000
DEFAULT_TEMPERATURE = 0.8
_NAMED_FAILURES = 10


class Sampling(Settings):
    """Decoding settings. A `temperature` of 0 does not sample, and `beams=None` uses the model's own beam width."""

    beams: int | None = None
    temperature: float = Field(default=0.0, ge=0, le=10)
    top_p: float = Field(default=1.0, gt=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    candidates: int = Field(default=1, ge=1, le=MAX_CANDIDATES)

    @classmethod
    def asked(
        cls,
        temperature: float | None = None,
        top_p: float = 1,
        seed: int = 0,
        candidates: int = 1,
        beams: int | None = None,
    ) -> Self:
        """Validate a user's options. Several `candidates` or a `top_p` imply the default temperature."""
        if temperature is None:
            temperature = DEFAULT_TEMPERATURE if candidates != 1 or top_p != 1 else 0
        values = {"temperature": temperature, "top_p": top_p, "seed": seed, "candidates": candidates}
        sampling = cls.checked(values | {"beams": beams})
        if 0 < sampling.temperature < 1e-3 or (sampling.candidates > 1 and not sampling.temperature):
            raise SagkitError("Samples need a temperature of 0.001 or more. At 0, every candidate would be the same.")
        if sampling.temperature and (beams or 1) > 1:
            raise SagkitError("Sampling has no beams. Leave out either the beams or the temperature.")
        return sampling

    def with_temperature(self) -> Self:
        """These settings, at the default temperature if they are greedy."""
        return self.model_copy(update={"temperature": self.temperature or DEFAULT_TEMPERATURE})

    def seed_of(self, prompt: Prompt) -> int:
        """Derive a prompt's own seed, so that its samples are the same in any batch, process or resumed run."""
        key = json.dumps([self.seed, prompt.sample, prompt.source, prompt.draft, prompt.mask_spans])
        return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])

    def repeated(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        """Repeat each prompt once for each candidate."""
        return [prompt._replace(sample=sample) for prompt in prompts for sample in range(self.candidates)]

    @property
    def signature(self) -> str:
        return f"|sampling:t{self.temperature:g},p{self.top_p:g},n{self.candidates},seed{self.seed}" * (
            self.temperature > 0
        )


class Output(NamedTuple):
    """Generated code, and whether a length limit truncated the model's input or this text.

    If a server gave no code, `failure` says why.
    """

    text: str
    input_cut: bool
    output_cut: bool
    failure: str = ""

    @classmethod
    def failed(cls, failure: str) -> Self:
        return cls("", input_cut=False, output_cut=False, failure=failure)


def describe_failures(names: Sequence[str], failures: Sequence[str]) -> str:
    """Count the rows that got no answer, and name the first few with their reasons. It is empty if none failed."""
    failed = [f"\n  {name}: {failure}" for name, failure in zip(names, failures, strict=True) if failure]
    return f"{len(failed):,} of {len(names):,} got no answer:{''.join(failed[:_NAMED_FAILURES])}" if failed else ""


class Drafter(Protocol):
    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Output]:
        """Return one output for each prompt, in order. Under a launcher, call it in every process."""

    def fingerprint(self) -> str:
        """Return a cache key that covers everything that decides an output, except the prompt and the sampling."""

    def warn_truncated(self, outputs: Sequence[Output], what: str) -> None:
        """Warn about the `outputs` that a length limit truncated. The message calls them `what`."""
        return
