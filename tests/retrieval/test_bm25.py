"""BM25 retrieval, against the bm25s package."""

import random

import bm25s
import numpy as np
import pytest
from checkpoints import slow

from sagkit.retrieval.bm25 import Bm25


@pytest.fixture(params=["plain", *slow("compiled")])
def either_search(request, monkeypatch):
    if request.param == "compiled":
        for name, value in {"_COMPILED_FROM": 0, "_BLOCK_ROWS": 300, "_BATCH_QUERIES": 70}.items():
            monkeypatch.setattr(f"sagkit.retrieval.bm25.{name}", value)


@pytest.mark.parametrize("count", [1, 3, 64])
def test_scores_and_hits_are_those_of_bm25s(count, either_search):
    chance, words = random.Random(0), [f"w{number}" for number in range(600)]
    weights = [1 / rank for rank in range(1, 601)]
    rows = [chance.choices(words, weights, k=chance.randint(1, 14)) for _ in range(1500)]
    rows += [chance.sample(row, len(row)) for row in rows[:200]]
    rows += [row * 40 for row in rows[:5]]
    plain = bm25s.BM25()
    plain.index(rows, show_progress=False)
    barred = [[number, chance.randrange(len(rows))] for number in range(len(rows))]
    sources = list(map(" ".join, rows))
    ours, expected = Bm25(sources), []
    for row, excluded, scores in zip(rows, barred, ours.scores(sources), strict=True):
        assert np.array_equal(scores, plain.get_scores(row))
        scores[excluded] = -np.inf
        expected.append(np.argsort(-scores, kind="stable")[:count].tolist())
    assert list(ours.hits(sources, barred, count)) == expected


def test_a_source_with_no_known_word_gets_the_first_row_that_is_not_barred(either_search):
    assert list(Bm25(["a", "?", "c"]).hits(["z", "!", "a"], [[0], [], [0, 1, 2]], 1)) == [[1], [1], []]
