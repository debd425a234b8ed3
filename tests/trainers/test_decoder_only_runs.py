"""Whole runs with decoder-only models, sampled candidates, and drafts that come with the data."""

import json
import re

import pyarrow.parquet as pq
import pytest
import torch
from interruptions import interrupted_at_step
from safetensors.torch import load_file

import sagkit
from sagkit.cards.upload import _checkpoint_files
from sagkit.trainers import train
from sagkit.trainers.loop.training_loop import TrainingLoop


@pytest.mark.gpu
def test_isagwr_learns_and_goes_through_the_report_and_the_card(cli, causal_run, tmp_path):
    assert causal_run.manifest["scores"]["test"]["bleu"] > 30
    assert {"generator", "reviewer", "selection"} <= {line["stage"] for line in causal_run.history}
    assert cli("report", causal_run.path, "-o", "report.html").returncode == 0
    assert "chat_template.jinja" in _checkpoint_files(causal_run.path / "generator", "")
    card = cli("push", causal_run.path, "me/model", "--dry-run", "--licence=mit").stdout
    [example] = re.findall(r"```python\n(from transformers.*?)```", card, re.DOTALL)
    exec(example.replace("me/model", str(causal_run.path / "generator")), names := {})
    [ours] = causal_run.generator.generate([{"source": names["source"], "draft": names["draft"]}])
    assert names["tokenizer"].decode(names["written"], skip_special_tokens=True) == ours.text != ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "family"), [("seq2seq", "gpt2"), ("rag", "starcoder2"), ("sag", "llama"), ("isagwr", "qwen2")]
)
def test_each_method_with_lora_and_sampled_drafts_resumes_to_the_same_run(
    few_pairs, brief, causal, tmp_path, method, family
):
    settings = brief | {"generator.epochs": 2, "lora.rank": 2, "checkpoint_minutes": 0}
    settings |= {"queue.rows": 10, "queue.candidates": 2, "selection.max_hits": 1, "reviewer.epochs": 1}
    options = {"model": causal(family), "settings": settings}
    whole = train(method, few_pairs, output=tmp_path / "whole", **options)
    with interrupted_at_step(7):
        train(method, few_pairs, output=tmp_path / "parts", **options)
    parts = train(method, output=tmp_path / "parts", resume=True)
    weights = [load_file(run.path / "generator/model.safetensors") for run in (whole, parts)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    before = load_file(causal(family) / "model.safetensors")
    changed = [name for name, weight in before.items() if not weight.float().equal(weights[0][name])]
    assert changed
    assert not any(re.search("embed|wte|norm", name) for name in changed)
    if "sag" in method:
        drafts = pq.read_table(parts.path / "snapshots/epoch-0002.parquet")
        assert drafts == pq.read_table(whole.path / "snapshots/epoch-0002.parquet")
        assert (len(drafts), len(set(drafts["id"])), len(set(drafts["draft"])) > 10) == (20, 10, True)


def test_candidates_give_pass_at_k(cli, needs, trained, tmp_path):
    needs("bwrap")
    row = {"source": "add a and b", "target": "r = a + b", "code_prefix": "a, b = 2, 3\n", "tests": ["assert r == 5"]}
    (tmp_path / "d.jsonl").write_text(json.dumps(row))
    flags = ["--language=python", "--execute", "--json"]
    done = cli(
        "evaluate", trained.path, "--data=d.jsonl", "--candidates=16", "--temperature=1.5", "-o", "o.jsonl", *flags
    )
    result, lines = json.loads(done.stdout), list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()))
    assert 0 < result["pass@1"] == 100 * [line["verdict"] for line in lines].count("passed") / 16 < result["pass@16"]
    assert "|sampling:t1.5,p1,n16,seed0|" in result["signature"]
    assert json.loads(cli("score", "--predictions=o.jsonl", *flags).stdout)["pass@1"] == result["pass@1"]
    shown = cli("generate", trained.path, row["source"], "--candidates=16", "--temperature=1.5").stdout
    assert [json.loads(line)["prediction"] for line in shown.splitlines()] == [line["prediction"] for line in lines]


def test_the_datas_own_drafts_masks_and_labels_are_trained_on(few_pairs, brief, causal_run, tmp_path, monkeypatch):
    drafted = sagkit.Sag(model=causal_run.path, candidates=2, temperature=2)(sagkit.load_data(few_pairs))
    data = sagkit.Review()(drafted)
    assert (len(data["train"]), len(data["test"]), data["train"]["id"][:2]) == (50, 4, ["train-0#1", "train-0#2"])
    data["train"] = data["train"].map(lambda row: {"draft_labels": [0] * len(row["draft_labels"])})
    epochs, original = [], TrainingLoop.train
    monkeypatch.setattr(TrainingLoop, "train", lambda loop, rows: epochs.append(rows) or original(loop, rows))
    settings = brief | {"generator.epochs": 1, "queue.rows": 4, "reviewer.rows": None, "selection.max_hits": 1}
    run = train("isagwr", data, settings=settings, output=tmp_path / "run")
    given = [row for row in data["train"] if row["draft"].strip()]
    assert all(example in epochs[0] for example in run.generator.examples(given[:20])[0])
    assert sum(not any(example.labels) for example in epochs[-1]) >= len(given) > 42

    train("rag", sagkit.Rag()(sagkit.load_data(few_pairs)), settings=settings, output=tmp_path / "rag")
    assert len(epochs[-1]) == 25
    data["train"] = data["train"].map(lambda _: {"draft_labels": [1] * 99})
    with pytest.raises(sagkit.SagkitError, match="'train-0#1' needs a 0 or 1"):
        train("isagwr", data, settings=settings, output=tmp_path / "bad")
