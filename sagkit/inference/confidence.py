"""What the generator and the reviewer make of an answer, and where they doubt it."""

import math
from collections.abc import Sequence
from functools import partial

from torch import Tensor

from sagkit.engine.teacher_forcing import Reading
from sagkit.generators.base import Generator
from sagkit.generators.rewriting import Written, read
from sagkit.inference.cache import Cache
from sagkit.inference.calibration import Signals
from sagkit.languages.faults import static_faults
from sagkit.languages.masks import Span
from sagkit.languages.tokens import token_spans
from sagkit.reviewers.repair_reviewer import RepairReviewer

_LEAST_DOUBT, _MOST_SPANS = 0.2, 3


def _doubtful(code: str, reading: Reading, doubts: Tensor, is_doubted: bool) -> list[Span]:
    """Whole words. An answer that `is_doubted` as a whole has at least one."""
    values, positions = doubts.topk(min(_MOST_SPANS, len(doubts)))
    words, spans = token_spans(code), set()
    for rank, position in enumerate(positions.tolist()):
        if words and (values[rank] >= _LEAST_DOUBT or (is_doubted and not rank)):
            spans.add(next((word for word in words if word[1] > reading.span(position)[0]), words[-1]))
    return sorted(spans)


def signals_of(
    generator: Generator,
    reviewer: RepairReviewer | None,
    language: str | None,
    cache: Cache,
    answers: Sequence[Written],
    failed: Sequence[bool],
) -> list[Signals]:
    """`failed` says of each answer whether it is known to be wrong."""
    signals, readings = [], cache.get(Reading, answers, partial(read, generator))
    for (prompt, code), reading, is_wrong in zip(answers, readings, failed, strict=True):
        own, reviewed, doubts = float(reading.log_probabilities.sum()), None, -reading.log_probabilities.expm1()
        if reviewer:
            [(reviewed, errors, _)] = reviewer.review([reviewer.evidence(prompt.source, code, reading, language)])
            doubts = errors.exp()
        spans = _doubtful(code, reading, doubts, is_wrong or (own if reviewed is None else reviewed) < math.log(0.5))
        signals.append(Signals(own, reviewed, bool(static_faults(code, language)), spans))
    return signals
