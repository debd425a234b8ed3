"""What inference did for one source, round by round, and the scores of each round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sagkit.core.records import Json, Record
from sagkit.languages.masks import Span, masked_text
from sagkit.metrics.scoring import text_scores


@dataclass(frozen=True)
class Round:
    """One pass of the generator: the draft that it was shown, what was masked in it, and what it wrote."""

    draft: str | None
    mask_spans: tuple[Span, ...]
    output: str
    input_cut: bool = False
    output_cut: bool = False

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

    def as_json(self) -> Json:
        rounds = [{**vars(one), "masked_draft": one.masked_draft} for one in self.rounds]
        return {"source": self.source, "prediction": self.prediction, "round": self.answer_round, "rounds": rounds}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        rounds = (
            Round(**{key: one[key] for key in one.keys() & Round.__dataclass_fields__}) for one in stored["rounds"]
        )
        return cls(stored["source"], tuple(rounds), stored["round"])


class RoundScores(Record):
    """In selection, each also has the `threshold` that was tried."""

    threshold: float | None = None
    round: int
    bleu: float | None
    exact_match: float | None
    changed: int
    cut_inputs: int
    cut_outputs: int


def score_round(
    traces: Sequence[Trace], references: Sequence[Sequence[str]] | None, number: int, protocol: str
) -> RoundScores:
    rounds = [trace.after(number) for trace in traces]
    scores = text_scores([one.output for one in rounds], references, protocol) if references else (None, None)
    return RoundScores(
        round=number,
        bleu=scores[0],
        exact_match=scores[1],
        changed=sum(trace.after(max(0, number - 1)).output != trace.after(number).output for trace in traces),
        cut_inputs=sum(one.input_cut for one in rounds),
        cut_outputs=sum(one.output_cut for one in rounds),
    )
