"""Keeping the best epoch, and continuing a finished run as a new one."""

import json

import pytest
import torch
from checkpoints import slow
from interruptions import interrupted_at_step

import sagkit
from sagkit.cards import report
from sagkit.core.errors import SagkitError
from sagkit.trainers import train
from sagkit.trainers.loop.validation_loss import mean_loss
from sagkit.trainers.setup.recipe import read_recipe

SETTINGS = {"model.name": "scratch", "precision": "fp32", "model.dropout": 0, "generator.learning_rate": 3e-3}


@pytest.fixture(scope="module")
def contrary(splits):
    """Validation wants other answers than train teaches, so its loss soon rises."""
    rows = [(f"say {letter}", f"print({letter})") for letter in "abcdefgh"]
    return splits(train=rows * 4, validation=[("tell a", "print[a] b"), ("tell b", "print[b] a")])


def losses(run):
    return [line["validation_loss"] for line in run.history if line["stage"] == "generator"]


def kept_loss(run):
    return mean_loss(run.generator, run.generator.examples(run.data["validation"])[0])


@pytest.mark.parametrize("metric", [*slow("loss"), "exact_match"])
def test_the_best_epoch_is_kept_and_loss_breaks_a_tie(contrary, tmp_path, metric, capsys):
    settings = SETTINGS | {"generator.epochs": 30, "selection.metric": metric, "selection.patience": 3}
    run = train("seq2seq", contrary, settings=settings, output=tmp_path / "run")
    best = losses(run).index(min(losses(run))) + 1
    assert run.manifest["kept_epoch"] == best == len(losses(run)) - 3
    assert kept_loss(run) == pytest.approx(min(losses(run)), rel=1e-4)
    with torch.no_grad():
        plain = run.generator.model(**run.generator.collate(run.data["validation"])).loss
    assert float(plain) == pytest.approx(kept_loss(run), rel=1e-4)
    assert "left in the run" in capsys.readouterr().err


def stopped(data, settings, output, epoch):
    """Stops at the second and last step of that epoch."""
    with interrupted_at_step(2 * epoch):
        train("seq2seq", data, settings=settings, output=output)


@pytest.mark.slow
def test_the_best_epoch_outlives_a_stop_and_an_earlier_releases_run_keeps_its_last(contrary, tmp_path):
    settings = SETTINGS | {"generator.epochs": 14, "selection.metric": "loss", "checkpoint_minutes": 0}
    stopped(contrary, settings, tmp_path / "new", 14)
    run = train("seq2seq", output=tmp_path / "new", resume=True)
    assert kept_loss(run) == pytest.approx(min(losses(run)), rel=1e-4) and min(losses(run)) < losses(run)[-1]

    stopped(contrary, settings, tmp_path / "old", 1)
    manifest = json.loads((tmp_path / "old/sagkit.json").read_text())
    del manifest["settings"]["selection"]["keep_best"]
    (tmp_path / "old/sagkit.json").write_text(json.dumps(manifest))
    old = train("seq2seq", output=tmp_path / "old", recipe="scratch", settings=settings, resume=True)
    assert kept_loss(old) == pytest.approx(losses(run)[-1], rel=1e-4)


def test_pass_rate_needs_tests(contrary, tmp_path):
    with pytest.raises(SagkitError, match="no validation row has tests"):
        train("seq2seq", contrary, settings=SETTINGS | {"selection.metric": "pass_rate"}, output=tmp_path / "run")


def test_a_finished_run_goes_on_as_a_new_one(splits, contrary, cli, tmp_path):
    first = train("rag", contrary, settings=SETTINGS | {"generator.steps": 6}, output=tmp_path / "first")
    for more in ([], ["--set", "generator.epochs=9"]):
        assert "sagkit train rag --continue first" in cli("train", "rag", "-o", "first", "--resume", *more).stderr
    assert cli("train", "rag", "--continue", "first", "--set", "generator.epochs=2", "-o", "second").returncode == 0
    second = sagkit.load_run(tmp_path / "second")
    assert second.manifest["planned_steps"] == 4 and second.data["train"]["source"] == first.data["train"]["source"]
    assert second.history[-1]["loss"] < first.history[1]["loss"]

    long = "x = " + " + ".join("abcdefgh" * 6)
    new = splits(
        train=[(f"sum {number}", f"{long} + {number}") for number in range(8)],
        validation=[("say a", "a"), ("sum 9", "9")],
        test=[("other words", "print(b)"), ("new", "pass")],
    )
    third = train("rag", new, continue_from=second.path, output=tmp_path / "third")
    assert [(run["name"], run["steps"]) for run in third.manifest["lineage"]] == [("first", 6), ("second", 4)]
    assert "after 4 steps of" in report(third.path, tmp_path / "third.html").read_text()
    assert third.manifest["base_model"] == {"name": "scratch", "hub": False}
    assert [third.manifest["scores"][split]["unseen"]["rows"] for split in ("validation", "test")] == [1, 1]
    assert third.manifest["calibration"]["rows"] == 1
    assert third.generator.max_output_tokens > len(third.generator.tokenizer.encode([long])[0]) > 32
    assert third.generate("say a", rounds=0) and "print" not in third.trace("say a")[0].rounds[0].draft


def test_a_path_in_a_recipe_is_relative_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("work/model", "work/conala"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "work/pairs.csv").touch()
    (tmp_path / "work/a.toml").write_text('data = "pairs.csv"\nmodel.name = "model"\nretriever.name = "owner/encoder"')
    (tmp_path / "work/b.toml").write_text('data = "conala"')
    recipe = read_recipe("work/a.toml")
    assert (recipe.data, recipe.values["model"]["name"]) == (
        str(tmp_path / "work/pairs.csv"),
        str(tmp_path / "work/model"),
    )
    assert (recipe.values["retriever"]["name"], read_recipe("work/b.toml").data) == ("owner/encoder", "conala")
