import json

import pytest

import sagkit
from sagkit import Pipeline, SagkitError


def test_a_saved_pipeline_gives_the_same_rows_after_a_move(cli, pairs, tmp_path):
    (tmp_path / "project").mkdir()
    rows = [{"question_id": n, "prob": n / 10, "intent": f"add {n}", "snippet": f"r += {n}"} for n in range(5)]
    (tmp_path / "project/mined.jsonl").write_text("\n".join(map(json.dumps, rows)))
    modes = [f"--mode={mode}" for mode in ("mined", "dedup", "decontaminate", "rag", "review")]
    changes = ["mined.file=project/mined.jsonl", "mined.top=3", "dedup.similarity=none", "rag.rank=2"]
    settings = [f"--set={change}" for change in changes]
    first = cli("augment", pairs, *modes, *settings, "--save-pipeline", "project/steps.toml", "-o", "first", "--json")
    (tmp_path / "project").rename(tmp_path / "moved")
    again = cli("augment", pairs, "--pipeline", "moved/steps.toml", "-o", "again", "--json")
    assert json.loads(first.stdout)["steps"] == json.loads(again.stdout)["steps"]
    for name in ("train.parquet", "test.parquet", "sagkit.json"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "again" / name).read_bytes()
    assert Pipeline.load("moved/steps.toml", {"mined.top": 1}).transforms[0].top == 1


def test_a_mode_may_occur_twice_with_its_own_settings(tmp_path):
    pipeline = Pipeline([sagkit.Rag(rank=2), sagkit.Sag(model="owner/name"), sagkit.Rag()])
    pipeline.save(tmp_path / "steps.toml")
    assert Pipeline.load(tmp_path / "steps.toml").transforms == pipeline.transforms
    with pytest.raises(SagkitError, match="already holds"):
        pipeline.save(tmp_path / "steps.toml")


def test_a_model_in_memory_cannot_be_saved(trained, tmp_path):
    with pytest.raises(SagkitError, match=r"sag\.model is an object"):
        Pipeline([sagkit.Sag(model=trained.generator)]).save(tmp_path / "steps.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[steps]\n", "not valid TOML"),
        ("[[step]]\nmode = 'rag'", r"must hold \[\[steps\]\]"),
        ("steps = ['rag']", "each step must be"),
        ("[[steps]]\nmode = 'dedupe'", "Did you mean dedup"),
        ("[[steps]]\nmode = 'rag'\nrnk = 2", r"Did you mean rag\.rank"),
    ],
)
def test_mistakes(tmp_path, text, message):
    (tmp_path / "steps.toml").write_text(text)
    with pytest.raises(SagkitError, match=message):
        Pipeline.load(tmp_path / "steps.toml")
