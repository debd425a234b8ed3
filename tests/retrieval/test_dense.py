"""Dense and hybrid retrieval."""

import json
import shutil

import numpy as np
import pytest
import transformers

import sagkit
from sagkit import SagkitError
from sagkit.retrieval import dense
from sagkit.retrieval.bm25 import Bm25
from sagkit.retrieval.loading import load_embedder

TEXTS = ["add a and b", "if a + b : r = c / d", "[SEP] a", "\x00", "add a and b"]


class Fixed:
    def __init__(self, vectors):
        self.vectors = lambda texts, _: vectors[list(map(int, texts))]


def with_modules(bert, folder, pooling, *more):
    shutil.copytree(bert, folder)
    kinds = ["Transformer", "Pooling", *more]
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": f"1_{kind}"} for kind in kinds]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    return str(folder)


def test_blocks_find_what_one_product_would(monkeypatch):
    keys, queries = np.random.default_rng(0).integers(-3, 4, (2, 50, 8)).astype(np.float32)
    monkeypatch.setattr(dense, "_BLOCK_SCORES", 350)
    barred = [[number] for number in range(50)]
    scores = queries @ keys.T - 1000 * np.eye(50)
    hits = dense.Dense(Fixed(queries), keys).hits(list(map(str, range(50))), barred, 3)
    assert list(hits) == np.argsort(-scores, kind="stable")[:, :3].tolist()


def test_a_hybrid_weighs_both_parts_alike_whatever_their_scales():
    keys = np.array([[0], [900], [1000], [0]], np.float32)
    parts = dense.Dense(Fixed(np.ones((2, 1), np.float32)), keys), Bm25(["0", "0 x", "y", "z"])
    assert [next(part.hits(["0"], [[]], 1)) for part in (*parts, dense.Hybrid(*parts))] == [[2], [0], [1]]
    assert next(dense.Hybrid(*parts).hits(["1"], [[]], 1)) == [2]  # BM25 knows no word of it.


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": "cls"}, lambda states: states[0]),
    ],
)
def test_a_sentence_encoder_is_pooled_as_its_files_ask(bert, tmp_path, pooling, pool):
    embedder = load_embedder(with_modules(bert, tmp_path / "own", pooling, "Normalize") if pooling else str(bert))
    embedder.save(tmp_path / "kept")
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(bert), transformers.AutoModel.from_pretrained(bert)
    for own in (embedder, embedder.open(tmp_path / "kept")):
        for text, vector in zip(TEXTS, own.vectors(TEXTS, "source"), strict=True):
            alone = pool(model(**tokenizer(text, split_special_tokens=True, return_tensors="pt"))[0][0]).detach()
            assert vector == pytest.approx((alone / alone.norm()).numpy(), abs=1e-5)


def test_what_cannot_retrieve_is_refused(bert, trained, tmp_path, splits):
    data = splits(train=[("a", "b"), ("c", "d")])
    for settings, message in [
        ({"retriever": with_modules(bert, tmp_path / "a", {"pooling_mode_max_tokens": True})}, "pools by max_tokens"),
        ({"retriever": with_modules(bert, tmp_path / "b", {"pooling_mode": "mean"}, "Dense")}, "its Dense module"),
        ({"retriever": tmp_path}, "A retriever is bm25"),
        ({"retriever": trained.path}, "has no dense retriever"),
        ({"hybrid": True}, "adds BM25 to an encoder"),
    ]:
        with pytest.raises(SagkitError, match=message):
            sagkit.Rag(**settings)(data)


def test_a_row_finds_neither_its_group_nor_its_own_source(bert, splits, cli):
    rows = [("add a", "own", "1"), ("add a b", "group", "1"), ("ADD a", "source", "2"), ("g", "other", "3")]
    sagkit.save_data(splits(train=rows), "rows")
    assert cli("augment", "rows", "--mode", "rag", "--retriever", bert, "-o", "out").returncode == 0
    assert sagkit.load_data("out")["train"]["draft"][0] == "other"
