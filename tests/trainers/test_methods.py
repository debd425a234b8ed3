"""What each training method does in a whole run."""

import json
import shutil
from types import SimpleNamespace

import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file

from sagkit import SagkitError, SnapshotQueue, load_data
from sagkit.cards import report
from sagkit.languages.tokens import lexical_tokens
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.reviewers.base import Draft
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.trainers import train
from sagkit.trainers.setup.recipe import read_recipe, shipped_recipes
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.reviewer import reviewer_rows
from sagkit.trainers.stages.selection import best_candidate, error_detection
from sagkit.transforms.pipeline import Pipeline


def stage(run, name):
    return [line for line in run.history if line["stage"] == name]


def test_isagwr_learns_the_task(trained):
    assert trained.manifest["scores"]["test"]["exact_match"] > 70
    assert SnapshotQueue.load(trained.path / "queue.parquet").epochs == [10, 11, 12]
    assert len(list((trained.path / "snapshots").iterdir())) == 12
    assert not (trained.path / "checkpoints").exists()


def test_the_reviewer_doubts_a_wrong_token_more_than_the_right_one(trained):
    rows = trained.data["test"]
    wrong = [target[:-1] + ("a" if target[-1] != "a" else "b") for target in rows["target"]]
    reviewer = TrainedReviewer.open(trained.path / "reviewer", pytest.fail)
    right, mistaken = (
        reviewer.review(list(map(Draft, rows["source"], drafts))) for drafts in (list(rows["target"]), wrong)
    )
    assert len(right[0][0]) == len(lexical_tokens(rows[0]["target"]))
    assert sum(good[-1] > bad[-1] for (good, _), (bad, _) in zip(right, mistaken, strict=True)) > 0.7 * len(rows)


def test_the_schedule_ends_at_the_last_step_of_growing_epochs(trained):
    epochs, rows = stage(trained, "generator"), len(trained.data["train"])
    assert [line["rows"] // rows for line in epochs[:5]] == [1, 2, 3, 4, 4]
    assert epochs[-1]["step"] == trained.manifest["planned_steps"]
    assert 0 < epochs[-1]["learning_rate"] < 2 * 1e-3 / epochs[-1]["step"]


@pytest.mark.parametrize(
    ("method", "retrieves", "growth", "rounds"), [("seq2seq", False, 1, 1), ("rag", True, 1, 1), ("sag", True, 2, 2)]
)
def test_the_other_methods(few_pairs, brief, tmp_path, method, retrieves, growth, rounds):
    run = train(method, few_pairs, settings=brief, output=tmp_path)
    epochs, [trace] = stage(run, "generator"), run.trace("add a and b")
    assert epochs[-1]["loss"] < epochs[0]["loss"]
    assert epochs[-1]["rows"] == growth * epochs[0]["rows"]
    assert (trace.rounds[0].draft is not None, len(trace.rounds)) == (retrieves, rounds)
    assert not (run.path / "reviewer").exists()
    if method == "sag":
        assert not any(SnapshotQueue.load(run.path / "queue.parquet").dataset(run.data["train"])["mask_spans"])


def test_test_rows_and_leaked_validation_rows_choose_nothing(brief_run, few_pairs, brief, tmp_path):
    other = shutil.copytree(few_pairs, tmp_path / "other")
    (other / "test.jsonl").write_text('{"source": "new words", "target": "new code"}')
    leak = json.loads((other / "train.jsonl").read_text().splitlines()[0])
    with (other / "validation.jsonl").open("a") as file:
        file.write(json.dumps({**leak, "source": leak["source"].upper()}))
    runs = brief_run, train("isagwr", other, settings=brief, output=tmp_path / "run")
    [first], [second] = ([{**line, "seconds": 0} for line in stage(run, "selection")] for run in runs)
    assert first == second


def test_the_reviewers_drafts_are_distinct_and_few_are_flawless(pairs):
    rows = load_data(pairs)["train"]
    flawless = pa.table({"id": list(rows["id"]), "draft": list(rows["target"])})
    flawed = pa.table({"id": list(rows["id"])[:9], "draft": ["wrong"] * 9})
    drafts = list(reviewer_rows([flawed, flawed, flawless], rows, RunSettings())["draft"])
    assert (drafts.count("wrong"), len(drafts)) == (9, 12)


def test_precision_and_recall_are_about_wrong_tokens():
    found = error_detection([0.1, 0.2, 0.3, 0.4, 0.8, 0.9], [0, 1, 1, 1, 0, 1], 0.5)
    assert (found.precision, found.recall) == (25, 50)
    assert error_detection([0.9], [1], 0.5).precision is None


def test_round_zero_wins_a_tie():
    candidates = [SimpleNamespace(bleu=bleu, round=number, threshold=0.5) for number, bleu in enumerate([30, 30, 29])]
    assert best_candidate(candidates[::-1]).round == 0


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_are_valid(name):
    recipe = read_recipe(name)
    assert RunSettings.checked(recipe.values).model.name == recipe.values["model"]["name"]
    steps = Pipeline.from_steps(recipe.steps or []).transforms
    modes = {"cpp-python-cpu": ["tests"], "cpp-python-selftrain": ["filter"], "java-python-selftrain": ["filter"]}
    modes["cpp-python-verified"] = ["filter", "verify", "filter"]
    assert [step.name for step in steps] == modes.get(name, ["mined"] * ("mariancg-conala" in name))


def test_a_non_finite_loss_stops_the_run_and_spares_the_checkpoint(few_pairs, brief, tmp_path):
    settings = {**brief, "generator.learning_rate": 1e30, "checkpoint_minutes": 0}
    with pytest.raises(SagkitError, match="not finite at step 2"):
        train("seq2seq", few_pairs, settings=settings, output=tmp_path)
    state = torch.load(tmp_path / "checkpoints/generator.pt")
    assert state["position"]["step"] == 1
    assert all(tensor.isfinite().all() for tensor in state["model"].values())


def test_bf16_learns_and_keeps_fp32_weights(few_pairs, brief, tmp_path):
    run = train("isagwr", few_pairs, settings={**brief, "precision": "bf16", "generator.epochs": 2}, output=tmp_path)
    first, last = stage(run, "generator")
    assert last["loss"] < first["loss"]
    assert {str(tensor.dtype) for tensor in load_file(tmp_path / "generator/model.safetensors").values()} == {
        "torch.float32"
    }


def test_steps_end_training_within_an_epoch(few_pairs, brief, tmp_path, capsys):
    run = train(
        "isagwr", few_pairs, settings=brief | {"generator.steps": 7, "reviewer.steps": 3}, output=tmp_path / "run"
    )
    assert "Plan: 7 generator steps on 49 rows in 2 epoch(s)" in capsys.readouterr().err
    ends = [(line["stage"], line["step"]) for line in run.history if "step" in line]
    assert ends == [("generator", 4), ("generator", 7), ("reviewer", 2), ("reviewer", 3)]
    page = report(run.path, tmp_path / "page.html").read_text()
    assert "the last snapshot" in page and "generator.steps" in page and "generator.epochs" not in page


def test_a_run_builds_its_retrieval_memory_once(few_pairs, brief, tmp_path, monkeypatch):
    built, build = [], RetrievalMemory.__init__
    monkeypatch.setattr(RetrievalMemory, "__init__", lambda *arguments: built.append(build(*arguments)))
    train("isagwr", few_pairs, settings=brief | {"generator.epochs": 1}, output=tmp_path)
    assert len(built) == 1
