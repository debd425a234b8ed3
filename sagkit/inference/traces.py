"""What inference did for one source, round by round, and the scores of each round."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Self

from sagkit.core.records import Json, Record
from sagkit.languages.masks import Span, masked_text
from sagkit.metrics.protocols import text_metrics


@dataclass(frozen=True)
class Attempt:
    """The candidate that a round of repair or resampling wrote, and the number of `tokens` generated for it.

    `probability` is the reviewer's, that it is right. The last three are from its public tests, if they were run.
    """

    code: str
    tokens: int
    probability: float | None = None
    verdict: str | None = None
    detail: str = ""
    test: str = ""

    @property
    def finding(self) -> str:
        """What the tests and the reviewer made of it, in words."""
        parts = [self.verdict.replace("_", " ") + f": {self.detail}" * bool(self.detail)] if self.verdict else []
        parts += [] if self.probability is None else [f"{self.probability:.0%} likely to be right, by the reviewer"]
        return "\n".join(filter(None, [self.test, *parts]))


@dataclass(frozen=True)
class Round:
    """One pass of the generator: the draft that it was shown, what was masked in it, and what it wrote.

    With an `attempt`, `output` is the best candidate so far, which may be an earlier one.
    """

    draft: str | None
    mask_spans: tuple[Span, ...]
    output: str
    input_cut: bool = False
    output_cut: bool = False
    attempt: Attempt | None = None

    @property
    def written(self) -> str:
        return self.attempt.code if self.attempt else self.output

    def as_json(self) -> Json:
        fields = {key: value for key, value in asdict(self).items() if key != "attempt" or value}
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
    """A source's rounds from 0. They stop early once the code no longer changes."""

    source: str
    rounds: tuple[Round, ...]
    answer_round: int

    def after(self, number: int) -> Round:
        """The round whose output stands after round `number`."""
        return self.rounds[min(number, len(self.rounds) - 1)]

    @property
    def prediction(self) -> str:
        return self.after(self.answer_round).output

    @property
    def candidates(self) -> list[str]:
        """The prediction, and then each other program that a round wrote."""
        return list(dict.fromkeys([self.prediction, *(one.written for one in self.rounds)]))

    def has_failed(self, code: str) -> bool:
        """Whether `code` was seen to fail a public test."""
        return any(
            one.attempt.verdict not in (None, "passed") for one in self.rounds if one.attempt and one.written == code
        )

    @property
    def passed(self) -> bool | None:
        """Whether the prediction passes its public tests, if they were run."""
        verdicts = [one.attempt.verdict for one in self.rounds if one.attempt and one.attempt.verdict]
        return "passed" in verdicts if verdicts else None

    def tokens(self, number: int) -> int:
        """How many were generated up to round `number`, if the rounds say."""
        return sum(one.attempt.tokens for one in self.rounds[: number + 1] if one.attempt)

    def as_json(self) -> Json:
        rounds = [one.as_json() for one in self.rounds]
        return {"source": self.source, "prediction": self.prediction, "round": self.answer_round, "rounds": rounds}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return cls(stored["source"], tuple(map(Round.from_json, stored["rounds"])), stored["round"])


class RoundScores(Record):
    """In selection, each also has the `threshold` that was tried.

    `mended` and `broken` count the rows that this round made right or wrong: by their tests if those were run, and
    else by exact match. `tokens` is the mean number generated for a row so far.
    """

    threshold: float | None = None
    round: int
    bleu: float | None
    exact_match: float | None
    pass_rate: float | None = None
    changed: int
    mended: int | None = None
    broken: int | None = None
    tokens: float | None = None
    cut_inputs: int
    cut_outputs: int


# Whether each row's code passes its tests, or None for a row that has none.
Passes = Callable[[Sequence[str]], Sequence[bool | None]]


def pass_rate(passed: Sequence[bool | None]) -> float:
    return 100 * fmean(one for one in passed if one is not None)


def score_rounds(
    traces: Sequence[Trace],
    references: Sequence[Sequence[str]] | None,
    last: int,
    protocol: str,
    passes: Passes | None = None,
    language: str | None = None,
) -> list[RoundScores]:
    scored: list[RoundScores] = []
    before: Sequence[bool | None] = ()
    for number in range(last + 1):
        rounds = [trace.after(number) for trace in traces]
        codes = [one.output for one in rounds]
        metrics = text_metrics(codes, references, protocol, language) if references else {}
        scores = RoundScores(
            round=number,
            bleu=metrics["bleu"].score() if metrics else None,
            exact_match=metrics["exact_match"].score() if metrics else None,
            changed=sum(
                trace.after(max(0, number - 1)).output != code for trace, code in zip(traces, codes, strict=True)
            ),
            cut_inputs=sum(one.input_cut for one in rounds),
            cut_outputs=sum(one.output_cut for one in rounds),
        )
        if passes:
            scores.pass_rate = pass_rate(right := passes(codes))
        else:
            right = [bool(row[0]) for row in metrics["exact_match"].statistics] if metrics else []
        if right:
            changes = Counter(zip(before or right, right, strict=True))
            scores.mended, scores.broken, before = changes[False, True], changes[True, False], right
        if traces[0].rounds[0].attempt:
            scores.tokens = fmean(trace.tokens(number) for trace in traces)
        scored.append(scores)
    return scored
