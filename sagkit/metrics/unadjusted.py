"""CodeBLEU with the bugs of the `codebleu` package 0.7.0, to compare with papers that used it.

One bug is that it varies with the hash seed, so it is computed in a process of its own, under seed 0.
"""

import json
import math
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from sagkit.core.progress import warn
from sagkit.languages.syntax import parser_of
from sagkit.metrics.codebleu import ORDERS, Analysis, geometric_mean, tree_counts
from sagkit.metrics.codebleu_dataflow import data_flow, tokens_of
from sagkit.metrics.codebleu_features import ngrams, normalised_edges, subtrees, weighted_total, without_comments

# For the weighted part's brevity penalty, the package measures the pair of a reference and its weights.
_WEIGHTED_LENGTH = 2


def _bleu(counts: Any, length: int, reference_length: int) -> float:
    """`counts` has the matches and the total of each order."""
    return float(geometric_mean(*counts.T)) * math.exp(min(0, 1 - reference_length / max(length, 1)))


def _ngram_parts(predictions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> list[float]:
    precision, recall = np.zeros((2, len(ORDERS), 2))
    length = closest = 0
    for prediction, texts in zip(predictions, references, strict=True):
        words, answers = prediction.split(), [text.split() for text in texts]
        length += len(words)
        closest += min((abs(len(answer) - len(words)), len(answer)) for answer in answers)[1]
        for order in ORDERS:
            written, wanted = ngrams(words, order), [ngrams(answer, order) for answer in answers]
            precision[order - 1] += reduce(or_, (grams & written for grams in wanted)).total(), max(1, written.total())
            for grams in wanted:
                recall[order - 1] += weighted_total(grams & written, language), max(1, weighted_total(grams, language))
    return [_bleu(precision, length, closest), _bleu(recall, length, _WEIGHTED_LENGTH * len(predictions))]


def _tree_parts(predictions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> list[float]:
    def analysed(code: str) -> Analysis:
        code = without_comments(code.strip(), language)
        root = parser_of(language).parse(code.encode()).root_node
        flows = normalised_edges(data_flow(root, tokens_of(code, root), language, math.inf))
        return Analysis(subtrees(root, math.inf) or Counter(), flows)

    pairs = zip(map(analysed, predictions), references, strict=True)
    counts = [tree_counts(predicted, analysed(answer)) for predicted, answers in pairs for answer in answers]
    shared_trees, all_trees, shared_flows, all_flows = np.sum(counts, axis=0)
    return [shared_trees / all_trees, shared_flows / all_flows if shared_flows else 1]


def unadjusted(predictions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> float | None:
    """The figure that the package gives under hash seed 0, or None for code on which it stalls or fails."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps([list(predictions), list(map(list, references)), language]),
            env={**os.environ, "PYTHONHASHSEED": "0"},
            timeout=30 + 0.2 * sum(map(len, references)),
            capture_output=True,
            text=True,
            check=True,
        )
    except subprocess.SubprocessError:
        warn("Unadjusted CodeBLEU stalled or failed on this code, so there is no such figure.")
        return None
    return 100 * float(done.stdout)


if __name__ == "__main__":
    corpus = json.load(sys.stdin)
    print(np.mean(_ngram_parts(*corpus) + _tree_parts(*corpus)))
