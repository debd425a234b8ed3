import json
import math

import datasets
import pytest
import trl

import sagkit

ROW = {"source": "double x", "target": "def f(x):\n    return 2 * x", "tests": ["assert f(3) == 6"]}
DRAFTS = ["def f(x):\n\treturn (2*x)", "def f(x): return x + x", "def f(x): return x", "", "def f(x):\nreturn 2 * x"]


@pytest.fixture
def exported(cli, tmp_path):
    def run(rows, form, *flags):
        (tmp_path / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        done = cli("export", "d.jsonl", "--format", form, "-o", out := tmp_path / f"{form}.jsonl", *flags)
        return done.stderr if done.returncode else list(map(json.loads, out.read_text().splitlines()))

    return run


def test_a_right_draft_is_never_rejected(exported, needs):
    needs("bwrap")
    assert "needs a draft" in exported([ROW], "preference")
    assert "1 equal a reference, 1 pass their tests" in exported(
        [ROW | {"draft": draft} for draft in DRAFTS[:2]], "preference"
    )
    assert exported([ROW | {"draft": draft} for draft in DRAFTS], "preference", "--template=Q: {prompt}") == [
        {"prompt": "Q: double x", "chosen": ROW["target"], "rejected": draft} for draft in DRAFTS[2::2]
    ]
    assert "already holds" in exported([ROW], "preference")


@pytest.mark.parametrize(
    ("form", "family"), [("prompt-completion", "starcoder2"), ("messages", "llama"), ("preference", "starcoder2")]
)
def test_trl_trains_on_it_and_sees_our_ids(causal, pairs, tmp_path, form, family):
    data = sagkit.Pipeline.from_names(["rag", "review"])(sagkit.load_data(pairs))
    assert sagkit.export(data, tmp_path / "out.jsonl", format=form) == len(data["train"])
    rows = datasets.load_dataset(
        "json", data_files=str(tmp_path / "out.jsonl"), split="train", cache_dir=tmp_path / "cache"
    )
    generator = sagkit.load_generator(causal(family))
    generator.save(tmp_path / "model")
    kind, config = (trl.DPOTrainer, trl.DPOConfig) if form == "preference" else (trl.SFTTrainer, trl.SFTConfig)
    settings = config(tmp_path / "trl", max_steps=3, use_cpu=True, bf16=False, report_to=[], save_strategy="no")
    trainer = kind(str(tmp_path / "model"), args=settings, train_dataset=rows)
    assert 0 < trainer.train().training_loss < math.inf
    if form != "preference":
        assert any(data["train"]["mask_spans"])
        ours = [[*example.inputs, *example.labels] for example in generator.examples(data["train"])[0]]
        assert list(trainer.train_dataset["input_ids"]) == ours
