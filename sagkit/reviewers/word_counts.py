"""Expected word counts in a source's code, by ridge regression on the source's unigrams and bigrams.

A draft with too many of a word, or too few, has often put one operation for another, or left one out.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

WORDS = re.compile(r"\w+|[<>=!+*/%&|^-]=|<<|>>|\+\+|--|&&|\|\||//|\S")
_SOURCE_TERMS, _CODE_WORDS, _MAX_ROWS = 1024, 192, 20_000
_RIDGE, _MIN_VARIANCE = 3.0, 0.02


def _hashed(terms: Iterable[str]) -> Counter[int]:
    """Count terms by their hash, from 1 up, so that a published reviewer holds none of the data's words."""
    return Counter(1 + zlib.crc32(term.encode()) for term in terms)


def _source_terms(source: str) -> Counter[int]:
    words = WORDS.findall(source)
    return _hashed([*words, *map(" ".join, pairwise(words)), ""])


def _commonest(rows: Sequence[Counter[int]], size: int) -> Tensor:
    found = [term for term, count in Counter(term for row in rows for term in row).most_common(size) if count > 2]
    return torch.tensor(found + [0] * (size - len(found)))


def _counts(rows: Sequence[Counter[int]], terms: Tensor) -> Tensor:
    places, counts = {term: at for at, term in enumerate(terms.tolist())}, torch.zeros(len(rows), len(terms))
    for number, row in enumerate(rows):
        known = [term for term in row if term in places]
        counts[number, [places[term] for term in known]] = torch.tensor([float(row[term]) for term in known])
    return counts


class Surplus(NamedTuple):
    """How far each common word's count in a draft is from the expected one, from -1 (too few) to 1 (too many)."""

    by_word: dict[int, float]

    def of(self, word: str) -> float:
        return self.by_word.get(1 + zlib.crc32(word.encode()), 0.0)

    @property
    def totals(self) -> list[float]:
        """The largest surplus and the largest lack, and their sums."""
        sides = [[max(sign * surplus, 0) for surplus in self.by_word.values()] for sign in (1, -1)]
        return [*(max(side, default=0) for side in sides), *(min(sum(side), 4) / 2 for side in sides)]


class WordCounts(nn.Module):
    """The ridge regression. Until it is fitted, every surplus is 0."""

    terms: Tensor
    words: Tensor
    weights: Tensor
    variances: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.terms = nn.Buffer(torch.zeros(_SOURCE_TERMS, dtype=torch.long))
        self.words = nn.Buffer(torch.zeros(_CODE_WORDS, dtype=torch.long))
        self.weights = nn.Buffer(torch.zeros(_SOURCE_TERMS, _CODE_WORDS))
        self.variances = nn.Buffer(torch.ones(_CODE_WORDS))

    def fit(self, sources: Sequence[str], codes: Sequence[str]) -> None:
        step = 1 + len(sources) // _MAX_ROWS
        terms = list(map(_source_terms, sources[::step]))
        words = [_hashed(WORDS.findall(code)) for code in codes[::step]]
        self.terms, self.words = _commonest(terms, _SOURCE_TERMS), _commonest(words, _CODE_WORDS)
        given, wanted = _counts(terms, self.terms).double(), _counts(words, self.words).double()
        solver = torch.linalg.solve(given.T @ given + _RIDGE * torch.eye(_SOURCE_TERMS), given.T)
        # The leave-one-out residuals. Their variance is taken per unit of count, since larger counts vary more.
        errors = (wanted - given @ (weights := solver @ wanted)) / (1 - (given * solver.T).sum(1, keepdim=True))
        self.weights, self.variances = weights.float(), (errors.square().sum(0) / (wanted + 0.05).sum(0)).float()

    def surplus(self, source: str, code: str) -> Surplus:
        expected = (_counts([_source_terms(source)], self.terms)[0] @ self.weights).clamp(min=0)
        written = _counts([_hashed(WORDS.findall(code))], self.words)[0]
        deviations = (self.variances * (expected + written) / 2 + _MIN_VARIANCE).sqrt()
        scores = (written - expected) / deviations
        values = (scores.sign() * (scores.abs() - 1).clamp(min=0) / 3).tanh()
        return Surplus({word: value for word, value in zip(self.words.tolist(), values.tolist(), strict=True) if value})
