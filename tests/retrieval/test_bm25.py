import random

import bm25s
import numpy as np
import pytest

from sagkit.retrieval.bm25 import Bm25


@pytest.mark.parametrize("count", [1, 3])
def test_hits_are_those_of_scoring_every_row(count):
    chance, words = random.Random(0), [f"w{number}" for number in range(600)]
    weights = [1 / rank for rank in range(1, 601)]
    rows = [chance.choices(words, weights, k=chance.randint(1, 14)) for _ in range(1500)]
    rows += [chance.sample(row, len(row)) for row in rows[:200]]
    plain = bm25s.BM25()
    plain.index(rows, show_progress=False)
    barred = [[number, chance.randrange(len(rows))] for number in range(len(rows))]
    expected = []
    for row, own in zip(rows, barred, strict=True):
        scores = plain.get_scores(row)
        scores[own] = -np.inf
        expected.append(np.argsort(-scores, kind="stable")[:count].tolist())

    sources = list(map(" ".join, rows))
    ours = Bm25(sources)
    assert list(ours.hits(sources, barred, count)) == expected
    proven = [ours._proven_best(ours._known(source), own) for source, own in zip(sources, barred, strict=True)]
    assert 100 < proven.count(None) < len(rows) - 100, "both ways of finding a hit must be taken"


def test_a_source_with_no_known_word_gets_the_first_row_that_is_not_barred():
    assert list(Bm25(["a", "?", "c"]).hits(["z", "!", "a"], [[0], [], [0, 1, 2]], 1)) == [[1], [1], []]
