"""The record of what inference did for one source, round by round."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Self

from sagkit.core.records import Json
from sagkit.languages.masks import Span, masked_text

if TYPE_CHECKING:
    from sagkit.execution.source_verifier import Outcome


@dataclass(frozen=True)
class Attempt:
    """The candidate that a round of repair or resampling wrote, and the number of `tokens` generated for it.

    `probability` is the reviewer's estimate that it is right. `verdict`, `detail` and `test` are the result of its
    public tests. It is `searched` if the guided search found it.
    """

    code: str
    tokens: int
    probability: float | None = None
    verdict: str | None = None
    detail: str = ""
    test: str = ""
    searched: bool = False

    @property
    def finding(self) -> str:
        """The test result and the reviewer's probability, as text to show to the user."""
        parts = [self.verdict.replace("_", " ") + f": {self.detail}" * bool(self.detail)] if self.verdict else []
        parts += [] if self.probability is None else [f"{self.probability:.0%} likely to be right, by the reviewer"]
        return "\n".join(filter(None, [self.test, *parts]))


@dataclass(frozen=True)
class Round:
    """One pass of the generator: the draft that it was shown, what was masked in it, and what it wrote.

    With an `attempt`, `output` is the best candidate so far, which may be an earlier round's.
    """

    draft: str | None
    mask_spans: tuple[Span, ...]
    output: str
    input_cut: bool = False
    output_cut: bool = False
    attempt: Attempt | None = None
    failure: str = ""  # Why there is no code.

    @property
    def written(self) -> str:
        return self.attempt.code if self.attempt else self.output

    def as_json(self) -> Json:
        fields = {key: value for key, value in asdict(self).items() if key not in ("attempt", "failure") or value}
        return fields | {"masked_draft": self.masked_draft}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        fields = {key: stored[key] for key in stored.keys() & cls.__dataclass_fields__}
        fields["attempt"] = Attempt(**stored["attempt"]) if stored.get("attempt") else None
        return cls(**fields)

    @property
    def masked_draft(self) -> str | None:
        return self.draft and masked_text(self.draft, self.mask_spans)


@dataclass(frozen=True)
class Trace:
    """The rounds of inference for one source, from round 0. They stop early once the code no longer changes.

    It has an `outcome` if its prediction was compared with the running source.
    """

    source: str
    rounds: tuple[Round, ...]
    answer_round: int
    outcome: "Outcome | None" = None

    def after(self, number: int) -> Round:
        """The round whose output is the answer after round `number`."""
        return self.rounds[min(number, len(self.rounds) - 1)]

    @property
    def answer(self) -> Round:
        return self.after(self.answer_round)

    def first_writing(self, code: str) -> int | None:
        """The first round whose attempt was `code`."""
        return next((at for at, step in enumerate(self.rounds) if step.attempt and step.written == code), None)

    @property
    def answered_in(self) -> int:
        """The round that wrote the prediction."""
        first = self.first_writing(self.prediction)
        return min(self.answer_round, len(self.rounds) - 1) if first is None else first

    @property
    def prediction(self) -> str:
        return self.answer.output

    @property
    def faults(self) -> Json:
        """The keys that mark an answer as a failure, in a line of predictions."""
        marks = {"cut": self.answer.output_cut, "failure": self.answer.failure}
        return {key: value for key, value in marks.items() if value}

    @property
    def candidates(self) -> list[str]:
        """The prediction, and then each other program that a round wrote."""
        return list(dict.fromkeys([self.prediction, *(step.written for step in self.rounds)]))

    def tested(self, code: str) -> Attempt | None:
        """The attempt in which `code` was run. If it was run more than once, a failure counts."""
        run = [own for step in self.rounds if (own := step.attempt) and own.code == code and own.verdict]
        return min(run, key=lambda own: own.verdict == "passed", default=None)

    def has_failed(self, code: str) -> bool:
        return bool((attempt := self.tested(code)) and attempt.verdict != "passed")

    @property
    def passed(self) -> bool | None:
        """Whether the prediction passes its public tests, if they were run."""
        if self.outcome:
            return self.outcome.passed_public_tests
        verdicts = [step.attempt.verdict for step in self.rounds if step.attempt and step.attempt.verdict]
        return "passed" in verdicts if verdicts else None

    @property
    def verification(self) -> Json:
        """The key that holds the source's verdict, in a line of predictions."""
        return {"verification": self.outcome.source.as_dict()} if self.outcome else {}

    def tokens(self, number: int) -> int:
        """Return how many tokens repair or resampling generated up to round `number`."""
        return sum(step.attempt.tokens for step in self.rounds[: number + 1] if step.attempt)

    def as_json(self) -> Json:
        rounds = [step.as_json() for step in self.rounds]
        answer = {"source": self.source, "prediction": self.prediction, **self.faults, **self.verification}
        return answer | {"round": self.answer_round, "rounds": rounds}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return cls(stored["source"], tuple(map(Round.from_json, stored["rounds"])), stored["round"])
