"""CodeBLEU, as the `codebleu` package 0.7.0 defines it but with its bugs fixed, and by row for resampling.

The package is no dependency, because it requires a tree-sitter that has no wheels after Python 3.12.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from sagkit.core.progress import warn
from sagkit.languages.syntax import parse_tree
from sagkit.languages.table import LANGUAGES
from sagkit.metrics.codebleu_dataflow import OverBudgetError, data_flow, tokens_of
from sagkit.metrics.codebleu_features import ngrams, normalised_edges, subtrees, weighted_total, without_comments
from sagkit.metrics.results import CodeBleuRows, Scores
from sagkit.metrics.significance import Floats, Metric, ratio

PARTS = ("ngram", "weighted_ngram", "syntax", "dataflow")
MAX_CHARACTERS = 50_000
MAX_DEPTH = 250
ORDERS = range(1, 5)
_SMOOTHING = 0.1
# The data-flow walk's budget is in steps and not in seconds, so that the score is the same on every machine.
_STEPS, _STEPS_PER_TOKEN = 20_000, 32


class Analysis(NamedTuple):
    subtrees: Counter[str]
    flows: Counter[Any]
    over_limit: bool = False


def tree_counts(predicted: Analysis, expected: Analysis) -> list[float]:
    """Matches and totals of the reference's subtrees, then of its data-flow edges."""
    shared = sum(count for tree, count in expected.subtrees.items() if tree in predicted.subtrees)
    return [shared, expected.subtrees.total(), (predicted.flows & expected.flows).total(), expected.flows.total()]


def _analysed(code: str, language: str) -> Analysis:
    if len(code) > MAX_CHARACTERS:
        return Analysis(Counter(), Counter(), over_limit=True)
    code = without_comments(code, language)
    root = parse_tree(code, language)
    if root is None or (trees := subtrees(root, MAX_DEPTH)) is None:
        return Analysis(Counter(), Counter(), over_limit=True)
    tokens = tokens_of(code, root)
    try:
        edges = data_flow(root, tokens, language, _STEPS + _STEPS_PER_TOKEN * len(tokens))
    except OverBudgetError:
        return Analysis(trees, Counter(), over_limit=True)
    # The order of a set varies with the hash seed, and that of first use does not.
    first = {text: place for place, text in sorted(tokens.values(), reverse=True)}
    ordered = (edge._replace(sources=sorted(edge.sources, key=first.__getitem__)) for edge in edges)
    return Analysis(trees, normalised_edges(ordered))


def _ngram_counts(words: list[str], answer: list[str], language: str) -> list[float]:
    """Matches and totals of precision, then of keyword-weighted recall, for each order; then both lengths."""
    counts = []
    for order in ORDERS:
        written, wanted = ngrams(words, order), ngrams(answer, order)
        # The package makes every total at least 1, so that short code cannot even match itself.
        least, shared = int(bool(written or wanted)), wanted & written
        recall = weighted_total(shared, language), max(least if order > 1 else 0, weighted_total(wanted, language))
        counts.append((shared.total(), max(least, written.total()), *recall))
    return [count for kind in zip(*counts, strict=True) for count in kind] + [len(words), len(answer)]


def geometric_mean(matches: Floats, totals: Floats) -> Floats:
    logs = np.log(ratio(np.where(matches > 0, matches, _SMOOTHING), totals, 1.0))
    return np.where(matches[..., 0] > 0, np.exp(ratio(logs.sum(-1), (totals > 0).sum(-1))), 0.0)


def parts_of(sums: Floats) -> Floats:
    """The four parts from 0 to 100, on a new last axis. A part that no reference has is NaN."""
    brevity = np.exp(np.minimum(0, 1 - ratio(sums[..., 17], sums[..., 16])))
    parts = [
        brevity * geometric_mean(sums[..., 0:4], sums[..., 4:8]),
        geometric_mean(sums[..., 8:12], sums[..., 12:16]),
        ratio(sums[..., 18], sums[..., 19], np.nan),
        ratio(sums[..., 20], sums[..., 21], np.nan),
    ]
    return 100 * np.stack(parts, -1)


def _value(sums: Floats) -> Floats:
    mean: Floats = np.nanmean(parts_of(sums), -1)
    return mean


def codebleu(predictions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> tuple[Metric, Scores]:
    """Each row counts against the reference that suits it best. The scores hold the parts, and what was left out."""
    analysed = lru_cache(1024)(partial(_analysed, language=language))
    rows, over_limit = [], 0
    for prediction, answers in zip(map(str.strip, predictions), references, strict=True):
        predicted = analysed(prediction) if prediction else Analysis(Counter(), Counter())
        candidates, over = [], False
        for answer in sorted(set(map(str.strip, answers)), key=lambda answer: (answer != prediction, answer)):
            expected = analysed(answer)
            trees = tree_counts(predicted, expected)
            candidates.append(_ngram_counts(prediction.split(), answer.split(), language) + trees)
            over |= expected.over_limit
        rows.append(candidates[_value(np.array(candidates)).argmax() if len(candidates) > 1 else 0])
        over_limit += over or predicted.over_limit
    if over_limit:
        warn(f"{over_limit} row(s) have code too long or too deeply nested for CodeBLEU's syntax or data flow.")
    measure = Metric(np.array(rows, np.float64), _value)
    parts = parts_of(measure.statistics.sum(0)).tolist()
    return measure, Scores(
        codebleu_parts={name: None if np.isnan(part) else part for name, part in zip(PARTS, parts, strict=True)},
        codebleu_rows=CodeBleuRows(without_dataflow=sum(not row[21] for row in rows), over_limit=over_limit),
    )


def codebleu_signature(language: str) -> dict[str, str]:
    signature = {"codebleu": "pypi-0.7.0-adjusted", "grammar": version(LANGUAGES[language].grammar)}
    # Python 3.14 needs a later tree-sitter, which parses some broken code in another way.
    parser = version("tree-sitter")
    return signature if parser.startswith("0.23.") else signature | {"parser": parser}
