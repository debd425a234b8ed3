"""Duplicates and leaks are found from hashes and spilled tables, whatever the sizes of their blocks."""

import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagkit import Decontaminate, Dedup
from sagkit.data import texts
from sagkit.data.overlap import boilerplate, minhash
from sagkit.data.overlap.token_hashes import stable_hash, token_hashes
from sagkit.data.schema import tables
from sagkit.data.schema.record import record_of
from sagkit.data.texts import Texts
from sagkit.languages.tokens import lexical_tokens

HEADER = " ".join(f"licence{number}" for number in range(400))


@pytest.fixture
def shrink_blocks(monkeypatch):
    def shrink():
        monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(texts, "_TEXTS_PER_BATCH", 7)
        monkeypatch.setattr(minhash, "_CHARACTERS_PER_BLOCK", 20_000)
        monkeypatch.setattr(minhash, "_ROWS_PER_BLOCK", 50)
        monkeypatch.setattr(minhash, "_PAIRS_PER_BLOCK", 11)
        monkeypatch.setattr(boilerplate, "_RUNS_AT_ONCE", 5000)

    return shrink


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from("ab_1 \n(\"'ß\u00a0\u0301")), max_size=5))
def test_the_tokens_of_many_texts_are_those_of_each(given_texts):
    expected = [lexical_tokens(text.casefold().replace('"', "'")) for text in given_texts]
    hashes, lengths = token_hashes(given_texts, None)
    assert lengths.tolist() == list(map(len, expected))
    assert hashes.tolist() == [stable_hash(token) for tokens in expected for token in tokens]


def test_texts_read_as_a_list_does(shrink_blocks):
    shrink_blocks()
    listed = [f"text {number % 9}" for number in range(30)]
    column = Texts.of(listed[:12]) + Texts.of([]) + Texts.of(listed[12:])
    assert (list(column), column[-1], column[25:3:-4], column[40:]) == (listed, listed[-1], listed[25:3:-4], [])
    assert list(column.at(np.array([29, 0, 29]))) == [listed[29], listed[0], listed[29]]
    assert column.firsts.tolist() == list(map(listed.index, listed))
    with pytest.raises(IndexError):
        column[30]


def test_the_sizes_of_blocks_change_nothing(splits, shrink_blocks):
    rng = random.Random(0)

    def words(count):
        return " ".join(f"w{rng.randrange(10**6)}" for _ in range(count))

    # Half of the sources would be near each other, but for their boilerplate.
    distinct = [(f"{HEADER} {words(3)}" if number % 2 else words(40), words(40)) for number in range(160)]
    train, test = distinct[:140], distinct[140:]
    repeats = train[:5] + [(f"{source} please", target) for source, target in train[10:30:2]]
    leaks = [(words(40), f"{target} more") for _, target in test[:7]]
    data = splits(train=train + repeats + leaks, test=test)
    for _ in ("whole", "in blocks"):
        result = Decontaminate()(Dedup()(data))
        assert result["train"][:] == data["train"][: len(train)]
        counts = [{cause: n for cause, n in step["dropped"].items() if n} for step in record_of(result)["steps"][-2:]]
        assert counts == [{"duplicate": 5, "near_duplicate": 10}, {"near_target": 7}]
        shrink_blocks()


def test_dedup_holds_no_texts(splits, monkeypatch):
    monkeypatch.setattr(texts, "_TEXTS_PER_BATCH", 16)
    monkeypatch.setattr(minhash, "_CHARACTERS_PER_BLOCK", 2**15)
    monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 2**16)
    rng, words = random.Random(0), [f"{number}{'x' * 400}" for number in range(500)]
    data = splits(train=[(f"task {number}", " ".join(rng.choices(words, k=50))) for number in range(1000)])
    Dedup()(splits(train=[("warm", "up")]))
    tracemalloc.start()
    try:
        assert len(Dedup()(data)["train"]) == 1000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data["train"].data.nbytes / 8
