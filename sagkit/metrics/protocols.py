"""BLEU and exact match under a named protocol."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import TypedDict

from sagkit.errors import SagkitError, choices

PROTOCOLS = ("conala",)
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


def _corpus_bleu(predictions: Sequence[list[str]], references: Sequence[list[list[str]]]) -> float:
    matched, possible, reference_length = [0] * _ORDERS, [0] * _ORDERS, 0
    for prediction, answers in zip(predictions, references, strict=True):
        allowed: Counter[tuple[str, ...]] = Counter()
        for answer in answers:
            allowed |= _ngrams(answer)
        for ngram, count in _ngrams(prediction).items():
            matched[len(ngram) - 1] += min(count, allowed[ngram])
            possible[len(ngram) - 1] += count
        reference_length += min(map(len, answers))
    if not all(matched):
        return 0.0
    precision = sum(math.log(hits / total) for hits, total in zip(matched, possible, strict=True)) / _ORDERS
    return 100 * math.exp(precision + min(0.0, 1 - reference_length / possible[0]))


def check_protocol(protocol: str) -> None:
    if protocol not in PROTOCOLS:
        raise SagkitError(f"There is no protocol called {protocol!r}. {choices(protocol, PROTOCOLS)}")


def score(predictions: Sequence[str], references: Sequence[str | Sequence[str]], *, protocol: str = "conala") -> Scores:
    """`bleu` and `exact_match` from 0 to 100, and the `signature` of the recipe that gave them.

    Each row has one reference or a list of any length.
    """
    check_protocol(protocol)
    if not len(predictions) or len(predictions) != len(references):
        raise SagkitError(f"Cannot score {len(predictions)} predictions against {len(references)} references.")
    answers = [[code_tokens(code) for code in ([row] if isinstance(row, str) else row)] for row in references]
    if not all(answers):
        raise SagkitError(f"Row {answers.index([]) + 1} has no reference.")
    tokens = [code_tokens(prediction) for prediction in predictions]
    exact = sum(prediction in row for prediction, row in zip(tokens, answers, strict=True))
    counts = {len(row) for row in answers}
    references_a_row = counts.pop() if len(counts) == 1 else "var"
    return {
        "bleu": _corpus_bleu(tokens, answers),
        "exact_match": 100 * exact / len(tokens),
        "signature": f"protocol:{protocol}|rows:{len(tokens)}|refs:{references_a_row}|sagkit:{version('sagkit')}",
    }
