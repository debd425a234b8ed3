"""CodeBLEU, row by row, from the parts of the `codebleu` package and with its faults closed.

The package gives only a corpus score, so its counts are gathered here for each row, where they can be resampled.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from codebleu.bleu import modified_precision
from codebleu.dataflow_match import dfg_function, get_data_flow, normalize_dataflow
from codebleu.parser import remove_comments_and_docstrings
from codebleu.weighted_ngram_match import modified_recall

from sagkit.data.syntax import GRAMMARS, parser_of
from sagkit.metrics.significance import Floats, Measure, ratio
from sagkit.progress import warn

PARTS = ("ngram", "weighted_ngram", "syntax", "dataflow")
MAX_CHARACTERS = 50_000
MAX_DEPTH = 250
_ORDERS = range(1, 5)
_PLAIN_WEIGHT = 0.2
_SMOOTHING = 0.1
_UNADJUSTED = "import codebleu, json, sys; print(codebleu.calc_codebleu(*json.load(sys.stdin))['codebleu'])"


class _Metered(dict[Any, Any]):
    """The tokens that the data-flow walk looks up. It walks each loop twice, so nested loops need a budget.

    The budget is in steps and not in seconds, so that the score is the same on every machine.
    """

    steps = 0

    def __getitem__(self, key: Any) -> Any:
        self.steps += 1
        if self.spent():
            raise OverflowError
        return super().__getitem__(key)

    def spent(self) -> bool:
        return self.steps > 20_000 + 32 * len(self)


class _Analysis(NamedTuple):
    subtrees: Counter[str]
    flows: Counter[Any]
    over_limit: bool


def _inner_nodes(root: Any) -> list[Any] | None:
    """The root and every node that has children, or None if the tree is too deep."""
    nodes, level = [], [root]
    for _ in range(MAX_DEPTH):
        nodes += level
        level = [child for node in level for child in node.children if child.child_count]
        if not level:
            return nodes
    return None


def _package_name(language: str) -> str:
    return "c_sharp" if language == "csharp" else language


def _analysed(code: str, language: str, parser: Any) -> _Analysis:
    if len(code) > MAX_CHARACTERS:
        return _Analysis(Counter(), Counter(), True)
    with suppress(Exception):  # As in the package, Python that cannot be tokenized keeps its comments.
        code = remove_comments_and_docstrings(code, _package_name(language))
    tokens = _Metered()
    nodes = _inner_nodes(parser.parse(code.encode()).root_node)
    if nodes is None:
        return _Analysis(Counter(), Counter(), True)

    def walk(root: Any, index: Any, states: Any) -> Any:
        tokens.update(index)
        return dfg_function[_package_name(language)](root, tokens, states)

    flows = []
    with suppress(AttributeError):  # The package's own handler of a failed walk can fail in this way.
        flows = get_data_flow(code, [parser, walk])
    # The package lists a value's sources in the order of a set, which varies with the hash seed.
    first = {name: place for place, name in sorted(tokens.values(), reverse=True)}
    ordered = [(name, place, how, sorted(sources, key=first.__getitem__)) for name, place, how, sources, _ in flows]
    normal = Counter((name, how, *sources) for name, how, sources in normalize_dataflow(ordered))
    return _Analysis(Counter(map(str, nodes)), normal, tokens.spent())


def _ngram_counts(words: list[str], answer: list[str], keywords: set[str]) -> list[float]:
    """Matches and totals of precision, then of keyword-weighted recall, for each order; then both lengths."""
    weights = {word: 1 if word in keywords else _PLAIN_WEIGHT for word in answer}
    precision = [modified_precision([answer], words, order) for order in _ORDERS]
    recall = [modified_recall([[answer, weights]], words, order) for order in _ORDERS]
    # The package makes every total at least 1, so that short code cannot even match itself.
    recall[0] = (recall[0][0], sum(count * weights[word] for word, count in Counter(answer).items()))
    for order in _ORDERS[max(len(words), len(answer)) :]:
        precision[order - 1] = recall[order - 1] = (0, 0)
    return [count for pairs in (precision, recall) for side in zip(*pairs, strict=True) for count in side] + [
        len(words),
        len(answer),
    ]


def _geometric_mean(matches: Floats, totals: Floats) -> Floats:
    logs = np.log(ratio(np.where(matches > 0, matches, _SMOOTHING), totals, 1.0))
    return np.where(matches[..., 0] > 0, np.exp(ratio(logs.sum(-1), (totals > 0).sum(-1))), 0.0)


def parts_of(sums: Floats) -> Floats:
    """The four parts from 0 to 100, on a new last axis. One that the references give no ground for is NaN."""
    brevity = np.exp(np.minimum(0, 1 - ratio(sums[..., 17], sums[..., 16])))
    parts = [
        brevity * _geometric_mean(sums[..., 0:4], sums[..., 4:8]),
        _geometric_mean(sums[..., 8:12], sums[..., 12:16]),
        ratio(sums[..., 18], sums[..., 19], np.nan),
        ratio(sums[..., 20], sums[..., 21], np.nan),
    ]
    return 100 * np.stack(parts, -1)


def _value(sums: Floats) -> Floats:
    mean: Floats = np.nanmean(parts_of(sums), -1)
    return mean


def codebleu(
    predictions: Sequence[str], references: Sequence[Sequence[str]], language: str
) -> tuple[Measure, dict[str, Any]]:
    """Each row counts against the reference that suits it best. The details are the parts, and what was left out."""
    keywords = set(files("codebleu").joinpath(f"keywords/{_package_name(language)}.txt").read_text("utf-8").split())
    analysed = lru_cache(1024)(partial(_analysed, language=language, parser=parser_of(language)))
    rows, over_limit = [], 0
    for prediction, answers in zip(map(str.strip, predictions), references, strict=True):
        ours, candidates, over = analysed(prediction), [], False
        for answer in sorted(set(map(str.strip, answers)), key=lambda answer: (answer != prediction, answer)):
            theirs = analysed(answer)
            subtrees = sum(count for tree, count in theirs.subtrees.items() if prediction and tree in ours.subtrees)
            trees = [subtrees, theirs.subtrees.total(), (ours.flows & theirs.flows).total(), theirs.flows.total()]
            candidates.append(_ngram_counts(prediction.split(), answer.split(), keywords) + trees)
            over |= theirs.over_limit
        rows.append(candidates[_value(np.array(candidates)).argmax() if len(candidates) > 1 else 0])
        over_limit += over or ours.over_limit
    if over_limit:
        warn(f"{over_limit} row(s) have code too long or too deeply nested for CodeBLEU's syntax or data flow.")
    measure = Measure(np.array(rows, np.float64), _value)
    parts = parts_of(measure.statistics.sum(0)).tolist()
    return measure, {
        "codebleu_parts": {name: None if np.isnan(part) else part for name, part in zip(PARTS, parts, strict=True)},
        "codebleu_rows": {"without_dataflow": sum(not row[21] for row in rows), "over_limit": over_limit},
    }


def codebleu_signature(language: str) -> dict[str, str]:
    return {"codebleu": f"pypi-{version('codebleu')}-adjusted", "grammar": version(GRAMMARS[language])}


def unadjusted(predictions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> float | None:
    """The package's own figure under hash seed 0, or None if it stalls or fails."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _UNADJUSTED],
            input=json.dumps([list(map(list, references)), list(predictions), _package_name(language)]),
            env={**os.environ, "PYTHONHASHSEED": "0"},
            timeout=30 + 0.2 * sum(map(len, references)),
            capture_output=True,
            text=True,
            check=True,
        )
    except subprocess.SubprocessError:
        warn("The codebleu package stalled or failed on this code, so there is no unadjusted figure.")
        return None
    return 100 * float(done.stdout)
