import random

import bm25s
import numpy as np
import pytest

from sagkit.retrieval.bm25 import Bm25


@pytest.mark.parametrize(("count", "units"), [(1, 2**16 - 2), (1, 40), (3, 40)])
def test_hits_are_those_of_scoring_every_row(count, units, monkeypatch):
    chance, words = random.Random(0), [f"w{number}" for number in range(600)]
    weights = [1 / rank for rank in range(1, 601)]
    rows = [chance.choices(words, weights, k=chance.randint(1, 14)) for _ in range(1500)]
    rows += [chance.sample(row, len(row)) for row in rows[:200]]
    rows += [row * 40 for row in rows[:5]]  # Too long for 16 bits.
    plain = bm25s.BM25()
    plain.index(rows, show_progress=False)
    barred = [[number, chance.randrange(len(rows))] for number in range(len(rows))]
    expected = []
    for row, own in zip(rows, barred, strict=True):
        scores = plain.get_scores(row)
        scores[own] = -np.inf
        expected.append(np.argsort(-scores, kind="stable")[:count].tolist())

    sources = list(map(" ".join, rows))
    monkeypatch.setattr("sagkit.retrieval.bm25._MOST_UNITS", units)
    assert list(Bm25(sources).hits(sources, barred, count)) == expected


def test_a_source_with_no_known_word_gets_the_first_row_that_is_not_barred():
    assert list(Bm25(["a", "?", "c"]).hits(["z", "!", "a"], [[0], [], [0, 1, 2]], 1)) == [[1], [1], []]
