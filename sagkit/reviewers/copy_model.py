"""The copy model: a learned edit distance between a source and its answer, which can score an unfinished answer.

A small generator's commonest errors are to leave out part of its source, and to copy a word that its language lacks.
From a few pairs, this learns which words of a source an answer keeps, and which words an answer may add.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from sagkit.languages.alignment import indented
from sagkit.languages.nesting import nesting_depths
from sagkit.languages.tokens import lexical_tokens

Costs = NDArray[np.float64]
_BUCKETS, _L2_PENALTY, _MAX_COST = 2**16, 0.3, 4.0
# A word, unless more of it may follow; a symbol; or a line break with its indentation, once that is whole.
_FINISHED = re.compile(r"(\w++(?=\W)|[^\w\s])|\n([^\S\n]*+)(?=\S)")


def _shape(word: str) -> str:
    return "0" if word[:1].isdigit() else "a" if word.isidentifier() else word


def _hashed(features: Sequence[object]) -> list[int]:
    return [zlib.crc32(repr(feature).encode()) % _BUCKETS for feature in enumerate(features)]


def _brackets(words: Sequence[str]) -> Iterator[tuple[str, int]]:
    """For each word, what stands before its innermost open bracket, and how many `;` have followed that bracket."""
    opened = [("", 0)]
    for before, word in pairwise(["", *words]):
        if word in ("(", "["):
            opened.append((before, 0))
        yield opened[-1]
        if len(opened) > 1 and word in (";", ")", "]"):
            opener, parts = opened.pop()
            opened += [(opener, parts + 1)] * (word == ";")


def _source_features(words: Sequence[str]) -> Iterator[list[int]]:
    padded = [""] * 3 + [*words] + [""] * 3
    for at, (opener, part) in enumerate(_brackets(words)):
        near = padded[at : at + 7]
        shapes = list(map(_shape, near))
        own = near[3], shapes[3], near[2:4], near[3:5], shapes[2:4], shapes[3:5], shapes[1:4], shapes[2:5], shapes[3:6]
        inside = (opener, part, shapes[3]), (_shape(opener), part, shapes[3]), (opener, part, shapes[2:4])
        yield _hashed([(), *own, *inside, *((word, shapes[3]) for word in near)])


def _answer_features(before: str, word: str) -> list[int]:
    return _hashed([(), word, _shape(word), (before, word), (_shape(before), word), (before, _shape(word))])


def _logistic_regression(features: Sequence[list[int]], labels: Sequence[bool]) -> Costs:
    weights = torch.zeros(_BUCKETS, dtype=torch.float64, requires_grad=True)
    indices, wanted = torch.tensor(features), torch.tensor(labels, dtype=torch.float64)
    optimizer = torch.optim.LBFGS([weights], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        errors = torch.nn.functional.binary_cross_entropy_with_logits(weights[indices].sum(1), wanted, reduction="sum")
        (total := errors + _L2_PENALTY * weights.square().sum()).backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return weights.detach().numpy()


def _line_starts(code: str) -> Iterator[int | None]:
    """For each word of `code`, its depth of indentation if it is the first of its line."""
    widths: tuple[int, ...] = ()
    for line in code.split("\n"):
        if words := lexical_tokens(line):
            widths = indented(widths, len(line) - len(line.lstrip()))
            yield from [len(widths) - 1, *[None] * (len(words) - 1)]


class CopyModel(NamedTuple):
    """The weights for the log-odds that a source's word is `kept`, and that an answer's word is `copied`.

    `misplacing` is the cost of a line whose indentation is not the nesting depth of the statement that it copies.
    """

    kept: Costs
    copied: Costs
    misplacing: float
    language: str | None

    @classmethod
    def fitted(cls, sources: Sequence[str], answers: Sequence[str], language: str | None) -> Self:
        """Learn from each pair's longest common subsequence of words. `language` is that of the sources."""
        ours, kept, theirs, copied = list[list[int]](), list[bool](), list[list[int]](), list[bool]()
        placed = [1, 1]
        for source, answer in zip(sources, answers, strict=True):
            words, written = lexical_tokens(source), lexical_tokens(answer)
            blocks = LCSseq.editops(words, written).as_matching_blocks()
            matches = {block.a + at: block.b + at for block in blocks for at in range(block.size)}
            ours += _source_features(words)
            kept += (at in matches for at in range(len(words)))
            theirs += map(_answer_features, ["", *written], written)
            copied += map(set(matches.values()).__contains__, range(len(written)))
            depths, starts = nesting_depths(source, language), list(_line_starts(answer))
            for at, other in matches.items():
                placed[depths[at] == starts[other]] += starts[other] is not None
        weights = _logistic_regression(ours, kept), _logistic_regression(theirs, copied)
        return cls(*weights, max(float(np.log(placed[True] / placed[False])), 0), language)

    def start(self, source: str) -> "PartialAlignment":
        """The alignment of an empty answer."""
        aligner = _Aligner(self, source)
        return PartialAlignment(aligner, aligner.dropping, "", "\n", (), 0.0, 0)


class _Aligner:
    """One source's costs. Each is the log-odds against that choice, or 0 if it is the likelier one."""

    def __init__(self, model: CopyModel, source: str) -> None:
        self._model, self._words = model, np.array(words := lexical_tokens(source), str)
        features = np.array(list(_source_features(words)), int).reshape(len(words), -1 if words else 0)
        odds = model.kept[features].sum(1).clip(-_MAX_COST, _MAX_COST)
        self._keeping, self._depths = (-odds).clip(0), np.array(nesting_depths(source, model.language))
        self.dropping: Costs = np.append(0, odds.clip(0).cumsum())  # The cost of dropping the first n words.

    def after(
        self, costs: Costs, before: str, word: str, depth: int | None, doubt: float, *, is_whole: bool = True
    ) -> Costs:
        """The next row of the edit distance's table: the cost of the answer so far against the first n words."""
        odds = self._model.copied[_answer_features(before, word)].sum()
        matches = self._words == word if is_whole else np.strings.startswith(self._words, word)
        keeping = self._keeping if depth is None else self._keeping + self._model.misplacing * (self._depths != depth)
        row: Costs = costs + doubt * min(max(odds, 0), _MAX_COST)
        np.minimum(row[1:], costs[:-1] + keeping, out=row[1:], where=matches)
        return np.minimum.accumulate(row - self.dropping) + self.dropping


class PartialAlignment(NamedTuple):
    """An answer so far, of which the text in `pending` is not yet aligned. `doubt` is that text's.

    `cost` is the least that the whole answer can have, and `reached` counts the source's words that it has passed.
    """

    aligner: _Aligner
    costs: Costs
    last_word: str
    pending: str
    widths: tuple[int, ...]
    cost: float
    reached: int
    doubt: float = 1

    def extended(self, text: str, doubt: float = 1) -> "PartialAlignment":
        """Add `text`. The cost of any word in it that the source lacks is multiplied by `doubt`."""
        aligner, costs, last_word, pending, widths, *_ = self
        pending, depth, done = pending + text, None, 0
        new_widths = widths
        for found in _FINISHED.finditer(pending):
            if word := found[1]:
                own = self.doubt if found.end() <= len(self.pending) else doubt
                costs = aligner.after(costs, last_word, word, depth, own)
                last_word, depth, done, widths = word, None, found.end(), new_widths
            else:
                new_widths = indented(widths, len(found[2]))
                depth = len(new_widths) - 1
        start = pending[done:].strip()
        doubt = doubt if done or not self.pending.strip() else max(doubt, self.doubt)
        best = aligner.after(costs, last_word, start, depth, doubt, is_whole=False) if start else costs
        reached = int(best.argmin())
        return PartialAlignment(aligner, costs, last_word, pending[done:], widths, float(best[reached]), reached, doubt)

    @property
    def final_cost(self) -> float:
        """The cost if the answer ends here."""
        return float(self.extended(" ").costs[-1])
