"""BLEU and exact match under a named protocol, which fixes the tokenizer, the smoothing and the averaging."""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from sagkit.core.errors import SagkitError, choices
from sagkit.languages.equivalence import is_reference
from sagkit.languages.tokens import comparison_language, token_texts
from sagkit.metrics.significance import Floats, Metric, mean_of, ratio

_ORDERS = 4


def code_tokens(code: str) -> list[str]:
    """Words, split where lower case meets upper, and single symbols; both quote marks become a backtick."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("[\"']", "`", code))
    return re.findall(r"[A-Za-z0-9_]+|\S", spaced)


def _ngrams(tokens: Sequence[str]) -> Counter[tuple[str, ...]]:
    shifted = [tokens[start:] for start in range(_ORDERS)]
    return Counter(chain.from_iterable(zip(*shifted[:order], strict=False) for order in range(1, _ORDERS + 1)))


def _mariancg_tokens(code: str) -> list[str]:
    """Like `code_tokens`, but with the empty tokens and the line breaks that MarianCG's script leaves in."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[^A-Za-z0-9_]", r" \g<0> ", code.strip()))
    return re.sub("[\"']", "`", re.sub(r"\s+(?=\s)", "", spaced)).split(" ")


def _mariancg_key(code: str) -> str:
    # Line breaks count: dropping them too gives the 26K model one more match than its published 10.2%.
    return re.sub(rf"[^\S\n]|[▁0-9{re.escape(string.punctuation)}]", "", code.strip()).lower()


class _Protocol(NamedTuple):
    tokens: Callable[[str], list[str]]
    exact_key: Callable[[str], object] | None  # With None, `same_program` decides.
    by_sentence: bool
    smoothing: int


_PROTOCOLS = {
    "conala": _Protocol(code_tokens, code_tokens, by_sentence=False, smoothing=0),
    "strict": _Protocol(code_tokens, None, by_sentence=False, smoothing=0),
    "codexglue": _Protocol(str.split, str.strip, by_sentence=False, smoothing=1),
    "skcoder": _Protocol(code_tokens, code_tokens, by_sentence=True, smoothing=0),
    "mariancg": _Protocol(_mariancg_tokens, _mariancg_key, by_sentence=True, smoothing=1),
}


def _statistics(prediction: list[str], answers: Sequence[list[str]]) -> list[int]:
    """A row's matched and possible n-grams of each order, then its shortest reference's length."""
    allowed = _ngrams(answers[0])
    for answer in answers[1:]:  # Counter's `|=` would go over all that it holds for each reference.
        for ngram, count in _ngrams(answer).items():
            allowed[ngram] = max(allowed[ngram], count)
    matched, possible = [0] * _ORDERS, [0] * _ORDERS
    for ngram, count in _ngrams(prediction).items():
        matched[len(ngram) - 1] += min(count, allowed[ngram])
        possible[len(ngram) - 1] += count
    return [*matched, *possible, min(map(len, answers))]


def _bleu(sums: Floats, smoothing: int) -> Floats:
    matched, possible, length = sums[..., :_ORDERS] + smoothing, sums[..., _ORDERS:-1] + smoothing, sums[..., _ORDERS]
    precision = ratio(matched, possible).prod(-1) ** (1 / _ORDERS)
    return np.where(length > 0, 100 * precision * np.exp(np.minimum(0, 1 - ratio(sums[..., -1], length))), 0.0)


def check_protocol(protocol: str) -> None:
    if protocol not in _PROTOCOLS:
        raise SagkitError(f"There is no protocol called {protocol!r}. {choices(protocol, _PROTOCOLS)}")


def text_metrics(
    predictions: Sequence[str], references: Sequence[Sequence[str]], protocol: str, language: str | None = None
) -> dict[str, Metric]:
    """Corpus `bleu` and `exact_match` under `protocol`, with the per-row statistics that resampling needs.

    A row whose references are all blank has no answer, and counts in neither.
    """
    tokens, key, by_sentence, smoothing = _PROTOCOLS[protocol]
    rows = list(zip(predictions, references, strict=True))
    if tokens is code_tokens and comparison_language(language):
        tokens, key = partial(token_texts, language=language), None

    def matches(code: str, answers: Sequence[str]) -> bool:
        return key(code) in map(key, answers) if key else is_reference(code, answers, language)

    # A blank prediction earns nothing, though MarianCG's script would give it an empty token and smooth that.
    counts = [_statistics(tokens(code) if code.strip() else [], list(map(tokens, row or [""]))) for code, row in rows]
    bleu = Metric(np.array(counts, np.float64), partial(_bleu, smoothing=smoothing))
    answered = np.array([[any(map(str.strip, row))] for row in references])
    metrics = {
        "bleu": mean_of((bleu.value(bleu.statistics) / 100).tolist()) if by_sentence else bleu,
        "exact_match": mean_of([bool(code.strip()) and matches(code, row) for code, row in rows]),
    }
    return {name: Metric(metric.statistics * answered, metric.value) for name, metric in metrics.items()}
