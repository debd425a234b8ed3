"""The generate-review-regenerate loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from sagkit.generators.encoder_decoder import Generator, Output
from sagkit.inference.mbr import promise
from sagkit.languages.tokens import Span, mask_spans, masked_text
from sagkit.reviewers.network import Reviewer

K = TypeVar("K")
V = TypeVar("V")
_Request = tuple[str, str | None, tuple[Span, ...]]
# Takes a row's number, its draft and the reviewer's labels, and gives the labels to mask by.
Relabel = Callable[[int, str, list[int]], list[int]]


@dataclass(frozen=True)
class Round:
    """One pass of the generator: the draft that it was shown, what was masked in it, and what it wrote."""

    draft: str | None
    mask_spans: tuple[Span, ...]
    output: str
    input_cut: bool
    output_cut: bool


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

    def as_json(self) -> dict[str, Any]:
        rounds = [
            {**vars(one), "masked_draft": one.draft and masked_text(one.draft, one.mask_spans)} for one in self.rounds
        ]
        return {
            "source": self.source,
            "prediction": self.prediction,
            "round": self.answer_round,
            "rounds": rounds,
        }


def _remembered(memory: dict[K, V], keys: Iterable[K], work: Callable[[list[K]], list[V]]) -> list[V]:
    wanted = list(keys)
    new = [key for key in dict.fromkeys(wanted) if key not in memory]
    if new:
        memory.update(zip(new, work(new), strict=True))
    return [memory[key] for key in wanted]


class Refiner:
    """Runs the loop with fixed weights, remembering each result, so that many thresholds cost little."""

    def __init__(self, generator: Generator, reviewer: Reviewer | None) -> None:
        self._generator, self._reviewer = generator, reviewer
        self._outputs: dict[_Request, Output] = {}
        self._reviews: dict[tuple[str, str], tuple[list[float], bool]] = {}

    def _generate(self, requests: list[_Request]) -> list[Output]:
        rows = [{"source": source, "draft": draft, "mask_spans": spans} for source, draft, spans in requests]
        return self._generator.generate(rows)

    def _review(self, pairs: list[tuple[str, str]]) -> list[tuple[list[float], bool]]:
        if self._reviewer is None:
            return [([], False)] * len(pairs)
        return self._reviewer.probabilities([source for source, _ in pairs], [draft for _, draft in pairs])

    def reviews(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[list[float], bool]]:
        """`Reviewer.probabilities` for each source and draft."""
        return _remembered(self._reviews, pairs, self._review)

    def _rounds(self, requests: Sequence[_Request], review_cuts: Sequence[bool]) -> list[Round]:
        outputs = _remembered(self._outputs, requests, self._generate)
        return [
            Round(draft, spans, output.text, output.input_cut or review_cut, output.output_cut)
            for (_, draft, spans), output, review_cut in zip(requests, outputs, review_cuts, strict=True)
        ]

    def picked(self, sources: Sequence[str], hits: Sequence[Sequence[str]]) -> list[str]:
        """Of each source's `hits`, the one from which the most promising draft is written. The earliest wins a tie."""
        found = [[own[0], *filter(None, own[1:])] for own in hits]
        requests: list[_Request] = [
            (source, hit, ()) for source, own in zip(sources, found, strict=True) if len(own) > 1 for hit in own
        ]
        outputs = [output.text for output in _remembered(self._outputs, requests, self._generate)]
        reviews = self.reviews((request[0], text) for request, text in zip(requests, outputs, strict=True))
        picks, judged = [], zip(outputs, reviews, strict=True)
        for own in found:
            if len(own) == 1:
                picks.append(own[0])
                continue
            drafts, verdicts = zip(*islice(judged, len(own)), strict=True)
            scores = promise(drafts, verdicts, own)
            picks.append(own[scores.index(max(scores))])
        return picks

    def refine(
        self,
        sources: Sequence[str],
        drafts: Sequence[str | None],
        threshold: float | None,
        rounds: int,
        answer_round: int = 0,
        relabel: Relabel | None = None,
    ) -> list[Trace]:
        """Round 0 from `drafts`, then up to `rounds` rewrites with the tokens below `threshold` masked."""
        first = [(source, draft, ()) for source, draft in zip(sources, drafts, strict=True)]
        history = [[one] for one in self._rounds(first, [False] * len(first))]
        moving = list(range(len(sources)))
        for _ in range(rounds):
            pairs = [(sources[row], history[row][-1].output) for row in moving]
            reviews = self.reviews(pairs)
            requests: list[_Request] = []
            for row, (source, draft), (right, _) in zip(moving, pairs, reviews, strict=True):
                labels = [int(chance >= threshold) for chance in right] if threshold else None
                if relabel and labels is not None:
                    labels = relabel(row, draft, labels)
                requests.append((source, draft, tuple(mask_spans(draft, labels)) if labels else ()))
            for row, one in zip(moving, self._rounds(requests, [cut for _, cut in reviews]), strict=True):
                history[row].append(one)
            moving = [row for row in moving if history[row][-1].output != history[row][-1].draft]
        return [Trace(source, tuple(own), answer_round) for source, own in zip(sources, history, strict=True)]
