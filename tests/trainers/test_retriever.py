"""Training a dense retriever by MoCo or a ranking loss, and using it in a run."""

import json
import math
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from interruptions import interrupted_at_step

import sagkit
from sagkit import SagkitError
from sagkit.cards import report
from sagkit.engine.forward import ForwardConfig
from sagkit.retrieval.embedder import Embedder
from sagkit.trainers import train
from sagkit.trainers.loop.gradients import Gradients
from sagkit.trainers.setup.settings import RetrieverSettings
from sagkit.trainers.stages.moco import MoCoLoss

ROWS = [
    ("add a and b", "a + b", "sum"),
    ("the sum of x and y", "x + y", "sum"),
    ("a plus b", "a  +  b", "plus"),
    ("Add  a and b", "b + a", "commuted"),
    ("divide a by b", "a / b", "quotient"),
    ("multiply c and d", "c * d", "product"),
]


def contrast_on(splits, retriever, **settings):
    own = RetrieverSettings(batch_size=3, queue_size=8, **settings)
    return MoCoLoss(Embedder.open(retriever.path / "retriever"), splits(train=ROWS)["train"], own), own


def test_the_loss_is_the_papers_with_alike_rows_left_out(splits, retriever):
    moco, _ = contrast_on(splits, retriever)
    examples, enqueue = moco.examples(), moco.enqueue_hook(torch.float32)
    enqueue(examples[3:])
    enqueue(examples[:3])
    loss = moco.loss(ForwardConfig(torch.float32), *moco.tensors(examples[:3])).item()

    embedder = Embedder.open(retriever.path / "retriever")
    texts, codes = (embedder.vectors([row[n] for row in ROWS], side) for n, side in enumerate(("source", "target")))
    assert texts.shape == (6, 256) and np.linalg.norm(codes, axis=1) == pytest.approx(1, abs=1e-5)
    negatives = {0: [4, 5], 1: [2, 3, 4, 5], 2: [1, 3, 4, 5]}
    expected = 0
    for row, others in negatives.items():
        for queries, keys in ((texts, codes), (codes, texts)):
            weights = [math.exp(queries[row] @ keys[key] / 0.07) for key in (row, *others)]
            expected -= math.log(weights[0] / sum(weights)) / 2
    assert loss == pytest.approx(expected, rel=1e-3)


def test_the_momentum_encoders_trail_and_the_queues_keep_the_newest(splits, retriever):
    moco, _ = contrast_on(splits, retriever, momentum=0.75)
    state, examples, enqueue = moco.model, moco.examples(), moco.enqueue_hook(torch.float32)
    before = state.towers["target"].projection.weight.detach().clone()
    state.towers["target"].projection.weight.data += 1
    for batch in (examples[:3], examples[3:], examples[:3]):
        enqueue(batch)
    assert torch.allclose(state.momentum["target"].projection.weight, before + 1 - 0.75**3, atol=1e-6)
    assert state.rows.tolist() == [0, 1, 2, 3, 4, 5, 0, 1]


@pytest.mark.gpu
def test_micro_batches_give_the_whole_batchs_gradient(splits, retriever):
    found = []
    for size in (None, 1):
        moco, settings = contrast_on(splits, retriever, micro_batch_size=size)
        batch, gradients = moco.examples()[3:], Gradients("retriever", moco, settings, "fp32")
        moco.enqueue_hook(torch.float32)(batch)
        for _ in range(2):  # On a GPU, the second is a graph's.
            gradients.compute(batch, 3, 0)
        found.append(torch.cat([parameter.grad.flatten() for parameter in gradients.parameters]))
    assert found[0].norm() > 0 and torch.allclose(*found, atol=1e-4)


def test_it_learns_to_find_a_sources_own_code(retriever):
    rows, embedder = retriever.data["test"], Embedder.open(retriever.path / "retriever")
    scores = embedder.vectors(list(rows["source"]), "source") @ embedder.vectors(list(rows["target"]), "target").T
    assert (scores.argmax(1) == np.arange(len(rows))).mean() > 0.7
    assert retriever.history[-1]["temperature"] != pytest.approx(0.07, abs=1e-4)
    hits = list(sagkit.Rag(retriever=retriever.path)(retriever.data)["test"]["draft"])
    assert retriever.generate(list(rows["source"])) == hits
    scores, bm25 = retriever.manifest["scores"]["test"], sagkit.Rag()(retriever.data)["test"]["draft"]
    assert [scores["bleu"], scores["floor"]["bleu"]] == [
        sagkit.score(list(code), list(rows["references"]))["bleu"] for code in (hits, bm25)
    ]


def test_a_resumed_retriever_equals_an_uninterrupted_one(few_pairs, tmp_path):
    settings = {"model.name": "scratch", "precision": "fp32", "checkpoint_minutes": 0}
    settings |= {"retriever.epochs": 2, "retriever.batch_size": 8}
    train("retriever", few_pairs, settings=settings, output=tmp_path / "whole")
    with interrupted_at_step(6):
        train("retriever", few_pairs, settings=settings, output=tmp_path / "run")
    train("retriever", output=tmp_path / "run", resume=True)
    whole, resumed = ((tmp_path / name / "retriever/model.safetensors").read_bytes() for name in ("whole", "run"))
    assert whole == resumed


def test_a_run_keeps_the_retriever_that_it_trained_with(hybrid_run, retriever, tmp_path):
    expected = sagkit.Rag(retriever=retriever.path, hybrid=True)(hybrid_run.data)
    sources, drafts = (list(expected["test"][name]) for name in ("source", "draft"))
    assert drafts != list(sagkit.Rag()(hybrid_run.data)["test"]["draft"])
    stored = map(json.loads, (hybrid_run.path / "predictions/test.jsonl").read_text().splitlines())
    assert [row["rounds"][0]["draft"] for row in stored] == drafts
    retrieved = pq.read_table(hybrid_run.path / "snapshots/epoch-0000.parquet")
    assert retrieved["draft"].to_pylist() == list(expected["train"]["draft"])

    moved = shutil.copytree(hybrid_run.path, tmp_path / "moved")
    (moved / "vectors.npy").write_bytes(b"")
    with pytest.raises(SagkitError, match="Delete it"):
        sagkit.load_run(moved).generate("add a and b")
    (moved / "vectors.npy").unlink()
    assert [trace.rounds[0].draft for trace in sagkit.load_run(moved).trace(sources)] == drafts
    other = sagkit.load_data(sagkit.load_data("demo")["test"])
    assert (
        sagkit.load_run(hybrid_run.path, retrieve_from=other).trace("x")[0].rounds[0].draft in other["train"]["target"]
    )


def test_a_retriever_is_reported_but_generates_nothing(retriever, hybrid_run, cli, tmp_path):
    page = report([retriever.path, hybrid_run.path], tmp_path / "page.html").read_text()
    assert "The retriever&#39;s loss" in page and str(retriever.path) not in page
    for command, message in {
        ("train", "rag", "--model", retriever.path, "-o", "out"): "Give it as --retriever",
        ("generate", retriever.path, "text", "--rounds", 1): "rewrites nothing",
        ("push", retriever.path, "me/finder", "--dry-run"): "inside a run that uses it",
    }.items():
        assert message in cli(*command).stderr


@pytest.mark.parametrize(("objective", "rate", "is_kept"), [("ranking", 1e-3, True), ("moco", 1e-9, False)])
def test_it_is_never_worse_on_validation_than_its_start(splits, pairs, tmp_path, objective, rate, is_kept):
    # Untrained, an encoder finds a source that is the same but for a word, and knows nothing of code.
    words = [" ".join(letter * 3 for letter in letters) for letters in ("abc", "def", "ghi", "jkl", "mno", "pqr")]
    rows = [(source, f"f({number}, {number}, {number})") for number, source in enumerate(words)]
    data = pairs if is_kept else splits(train=rows, validation=[(f"{source} aaa", code) for source, code in rows])
    settings = {"retriever.objective": objective, "retriever.learning_rate": rate, "retriever.epochs": 2}
    run = train("retriever", data, model="scratch", settings=settings | {"precision": "fp32"}, output=tmp_path / "run")
    [start] = (line["validation_bleu"] for line in run.history if line["stage"] == "encoder")
    assert bool(run.manifest["kept_epoch"]) == is_kept
    bleu = run.manifest["scores"]["validation"]["bleu"]
    assert bleu > start + 20 if is_kept else bleu == pytest.approx(start)
