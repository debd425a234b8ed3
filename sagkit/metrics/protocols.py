"""BLEU and exact match under a named protocol."""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from typing import NamedTuple, TypedDict

from sagkit.errors import SagkitError, choices

_ORDERS = 4


class Scores(TypedDict):
    bleu: float
    exact_match: float
    signature: str


def code_tokens(code: str) -> list[str]:
    """Words, split where lower case meets upper, and single symbols; both quote marks become a backtick."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("[\"']", "`", code))
    return re.findall(r"[A-Za-z0-9_]+|\S", spaced)


def _ngrams(tokens: Sequence[str]) -> Counter[tuple[str, ...]]:
    return Counter(
        tuple(tokens[start : start + order])
        for order in range(1, _ORDERS + 1)
        for start in range(len(tokens) - order + 1)
    )


def _mariancg_tokens(code: str) -> list[str]:
    """Code tokens, but for the empty ones and the line breaks that MarianCG's script leaves in."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[^A-Za-z0-9_]", r" \g<0> ", code.strip()))
    return re.sub("[\"']", "`", re.sub(r"\s+(?=\s)", "", spaced)).split(" ")


def _mariancg_key(code: str) -> str:
    # Line breaks count: dropping them too gives the 26K model one more match than its published 10.2%.
    return re.sub(rf"[^\S\n]|[▁0-9{re.escape(string.punctuation)}]", "", code.strip()).lower()


class _Protocol(NamedTuple):
    tokens: Callable[[str], list[str]]
    exact_key: Callable[[str], object]
    by_sentence: bool
    smoothing: int


_PROTOCOLS = {
    "conala": _Protocol(code_tokens, code_tokens, by_sentence=False, smoothing=0),
    "codexglue": _Protocol(str.split, str.strip, by_sentence=False, smoothing=1),
    "skcoder": _Protocol(code_tokens, code_tokens, by_sentence=True, smoothing=0),
    "mariancg": _Protocol(_mariancg_tokens, _mariancg_key, by_sentence=True, smoothing=1),
}


def _statistics(prediction: list[str], answers: Iterable[list[str]]) -> list[int]:
    """A row's matched and possible n-grams of each order, then its shortest reference's length."""
    allowed: Counter[tuple[str, ...]] = Counter()
    lengths = []
    for answer in answers:
        allowed |= _ngrams(answer)
        lengths.append(len(answer))
    matched, possible = [0] * _ORDERS, [0] * _ORDERS
    for ngram, count in _ngrams(prediction).items():
        matched[len(ngram) - 1] += min(count, allowed[ngram])
        possible[len(ngram) - 1] += count
    return [*matched, *possible, min(lengths)]


def _bleu(statistics: Sequence[int], smoothing: int) -> float:
    matched, possible, reference_length = statistics[:_ORDERS], statistics[_ORDERS:-1], statistics[-1]
    if not (possible[0] and (smoothing or all(matched))):
        return 0.0
    shares = ((hits + smoothing) / (total + smoothing) for hits, total in zip(matched, possible, strict=True))
    return 100 * math.exp(sum(map(math.log, shares)) / _ORDERS + min(0.0, 1 - reference_length / possible[0]))


def check_protocol(protocol: str) -> None:
    if protocol not in _PROTOCOLS:
        raise SagkitError(f"There is no protocol called {protocol!r}. {choices(protocol, _PROTOCOLS)}")


def score(predictions: Sequence[str], references: Sequence[str | Sequence[str]], *, protocol: str = "conala") -> Scores:
    """`bleu` and `exact_match` from 0 to 100, and the `signature` of the recipe that gave them.

    Each row has one reference or a list of any length.
    """
    check_protocol(protocol)
    if not len(predictions) or len(predictions) != len(references):
        raise SagkitError(f"Cannot score {len(predictions)} predictions against {len(references)} references.")
    answers = [[row] if isinstance(row, str) else list(row) for row in references]
    if not all(answers):
        raise SagkitError(f"Row {answers.index([]) + 1} has no reference.")
    tokens, key, by_sentence, smoothing = _PROTOCOLS[protocol]
    rows = list(zip(predictions, answers, strict=True))
    exact = sum(key(prediction) in map(key, row) for prediction, row in rows)
    statistics = [_statistics(tokens(prediction), map(tokens, row)) for prediction, row in rows]
    if not by_sentence:
        statistics = [list(map(sum, zip(*statistics, strict=True)))]
    counts = {len(row) for row in answers}
    references_a_row = counts.pop() if len(counts) == 1 else "var"
    return {
        "bleu": sum(_bleu(own, smoothing) for own in statistics) / len(statistics),
        "exact_match": 100 * exact / len(rows),
        "signature": f"protocol:{protocol}|rows:{len(rows)}|refs:{references_a_row}|sagkit:{version('sagkit')}",
    }
