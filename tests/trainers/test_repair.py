import json
import random
from itertools import product

import pytest
import torch
from datasets import Dataset, DatasetDict
from safetensors.torch import load_file

import sagkit
from sagkit.data.schema.record import with_record
from sagkit.generators.drafter import Output
from sagkit.inference.traces import Round, Trace
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers import train
from sagkit.trainers.loop.best_epoch import BestEpoch
from sagkit.trainers.loop.training_loop import TrainingLoop
from sagkit.trainers.setup.settings import SelectionSettings
from sagkit.trainers.stages.held_out import hold_out
from sagkit.trainers.stages.selection import ValidationMetric, choose_rounds

SETTINGS = {
    "model.name": "scratch",
    "model.size": "tiny",
    "model.dropout": 0,
    "precision": "fp32",
    "generator.epochs": 8,
    "generator.learning_rate": 1.5e-3,
    "repair.enabled": True,
    "repair.retrieves": False,
    "repair.held_out": 24,
    "selection.thresholds": [0.5, 0.9],
}


@pytest.fixture(scope="module")
def data(needs):
    needs("bwrap")
    rows, rng = [], random.Random(0)
    for added, factor in product(range(2, 14), repeat=2):
        sign = rng.choice([1, 1, -1])
        tests = [f"assert f({x}) == {(x + sign * added) * factor}" for x in range(5)]
        code = f"def f(x):\n    y = x {'+' if sign > 0 else '-'} {added}\n    return y * {factor}"
        rows.append(
            {"source": f"add {added} times {factor}", "target": code, "public_tests": tests[:2], "tests": tests[2:]}
        )
    rng.shuffle(rows)
    splits = {"train": rows[40:], "validation": rows[:16], "test": rows[16:40]}
    loaded = sagkit.load_data(DatasetDict({split: Dataset.from_list(own) for split, own in splits.items()}))
    return with_record(loaded, {"target_language": "python"})


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    """No source says which sign its answer has, so some drafts must be wrong."""
    return train("isagwr", data, settings=SETTINGS, output=tmp_path_factory.mktemp("repair") / "run")


def evaluated(run, *data, **options):
    return sagkit.evaluate(run, *data, execute=sagkit.Execution(), resamples=0, **options)


def test_a_budget_mends_rows_and_is_never_overspent(run):
    repaired, resampled = evaluated(run, budget=8), evaluated(run, budget=8, resample=True)
    for result, search in ((repaired, "repair"), (resampled, "resample")):
        assert f"|ran:public_tests|budget:8|search:{search}|" in result["signature"]
        assert result["pass@1"] == pytest.approx(result["rounds"][7]["pass_rate"])
        assert result["pass@1"] > result["rounds"][0]["pass_rate"]
        for row in result["predictions"]:
            verdicts = [one["attempt"]["verdict"] for one in row["rounds"]]
            assert "passed" not in verdicts[:-1]
            assert len(verdicts) == 8 or verdicts[-1] == "passed"
    assert repaired["cost"]["tokens"] < resampled["cost"]["tokens"]
    for one in (one for row in repaired["predictions"] for one in row["rounds"][1:]):
        [(start, _)] = one["mask_spans"]
        assert one["attempt"]["code"].startswith(one["draft"][:start])
    smaller = evaluated(run, budget=3)
    assert smaller["pass@1"] == pytest.approx(repaired["rounds"][2]["pass_rate"])
    assert "ran:" not in run.manifest["scores"]["test"]["signature"]


@pytest.mark.parametrize("options", [{"rounds": 2}, {"budget": 4}, {"budget": 4, "resample": True}])
def test_hidden_tests_and_answers_change_no_prediction(run, data, options):
    other = {"tests": ["assert f(0) == 'other'"], "target": "def g(): pass", "references": ["def g(): pass"]}
    changed = DatasetDict(test=data["test"].map(lambda _: other))
    ours, theirs = (evaluated(run, rows, language="python", **options) for rows in (data, changed))
    assert [row["rounds"] for row in ours["predictions"]] == [row["rounds"] for row in theirs["predictions"]]
    assert ours["pass@1"] > theirs["pass@1"] == 0


@pytest.mark.slow
def test_an_oracles_masks_beat_random_ones_and_are_marked(run):
    results = {masks: evaluated(run, budget=3, masks=masks) for masks in ("none", "random", "confidence", "oracle")}
    assert results["oracle"]["pass@1"] > results["random"]["pass@1"] >= results["none"]["pass@1"]
    assert results["none"]["cost"]["candidates"] == 1
    assert [name for name, result in results.items() if "oracle" in result["signature"]] == ["oracle"]


def test_the_commands_show_the_failing_test(cli, run, tmp_path):
    traced = cli("generate", run.path, "add 3 times 4", "--test", "assert f(1) == 'never'", "--budget", 2, "--trace")
    assert traced.stdout.count("assert f(1) == 'never'") >= 1
    assert "<mask>" in traced.stdout
    assert "1 of 1 answer(s) still fail" in traced.stderr
    passed = cli("generate", run.path, "add 3 times 4", "--test", "assert f(1) or True", "--trace").stdout
    assert "(after round 0)" in passed and "round 1" not in passed
    (tmp_path / "in.csv").write_text('Source,Public_Tests\nadd 3 times 4,"[""assert f(1) or True""]"\nadd 2 times 2,\n')
    lines = map(json.loads, cli("generate", run.path, "--input", "in.csv", "--budget", 8).stdout.splitlines())
    assert [line.get("passed_public_tests") for line in lines] == [True, None]
    assert "no row has any" in cli("generate", run.path, "add 3 times 4", "--budget", 2).stderr
    assert "goes with --budget" in cli("evaluate", run.path, "--resample").stderr
    assert "from 1 to 100" in cli("evaluate", run.path, "--budget", 0).stderr
    assert cli("report", run.path, "-o", "plain.html").returncode == 0
    assert "pass@1 by round" in (tmp_path / "plain.html").read_text()
    assert cli("evaluate", run.path, "--budget", 4, "--execute", "-o", "tried.jsonl").returncode == 0
    assert cli("report", run.path, "--predictions", "tried.jsonl", "-o", "tried.html").returncode == 0
    assert "assert f(0) ==" in (tmp_path / "tried.html").read_text()
    card = cli("push", run.path, "me/model", "--dry-run", "--licence=mit").stdout
    assert "pass@1" in card
    assert "reviewer/model.safetensors" in card


@pytest.mark.slow
def test_an_experiment_names_its_systems_and_gives_their_costs(cli, run, tmp_path):
    settings = "".join(
        f'"{key}" = {json.dumps(value)}\n' for key, value in (SETTINGS | {"generator.epochs": 4}).items()
    )
    systems = (
        'plain = { rounds = 0 }\nagain = { budget = 2, resample = true }\nours = { budget = 2, against = "again" }'
    )
    (tmp_path / "grid.toml").write_text(f'methods = "isagwr"\nexecute = {{}}\n[set]\n{settings}[systems]\n{systems}')
    arguments = "experiment", "grid.toml", "--data", run.folder.data, "-o", "out", "--json"
    plain, again, ours = json.loads(cli(*arguments).stdout)["systems"]
    assert [one["name"] for one in (plain, again, ours)] == ["plain", "again", "ours"]
    assert ours["against_baseline"]["pass@1"]["difference"] == pytest.approx(ours["pass@1"] - again["pass@1"])
    assert plain["cost"]["tokens"] < ours["cost"]["tokens"]
    assert json.loads(cli(*arguments).stdout)["systems"] == [plain, again, ours]


@pytest.mark.gpu
@pytest.mark.slow
def test_a_decoder_only_run_with_no_tests_resumes_to_the_same_reviewer(pairs, quick, causal, tmp_path, monkeypatch):
    settings = quick | {"generator.epochs": 1, "model.max_output_tokens": 16, "checkpoint_minutes": 0}
    settings |= {"repair.enabled": True, "repair.held_out": 8, "repair.drafts": 2, "repair.epochs": 2, "queue.rows": 4}
    options = {"model": causal("qwen2"), "settings": settings}
    whole, step = train("isagwr", pairs, output=tmp_path / "whole", **options), TrainingLoop._step

    def stopped(loop, batch):
        if loop._name == "repair" and loop._state.step == 5:
            raise KeyboardInterrupt
        step(loop, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingLoop, "_step", stopped)
        train("isagwr", pairs, output=tmp_path / "parts", **options)
    parts = train("isagwr", output=tmp_path / "parts", resume=True)
    torch.testing.assert_close(*(load_file(one.folder.reviewer / "model.safetensors") for one in (whole, parts)))
    assert whole.generate("add a and b", rounds=2, hits=2) == parts.generate("add a and b", rounds=2, hits=2)


def test_whole_groups_are_held_out_and_tested_ones_first():
    rows = Dataset.from_dict({"group": [str(at // 2) for at in range(40)], "tests": [None] * 34 + [["assert 1"]] * 6})
    kept, held = hold_out(rows, 6, 0)
    assert (set(held["group"]), len(kept)) == ({"17", "18", "19"}, 34)
    assert len(hold_out(rows, 1000, 0)[1]) == 14


@pytest.mark.parametrize(("metric", "rounds"), [("auto", 0), ("bleu", 1)])
def test_rewriting_stays_off_unless_it_mends_more_than_it_breaks(metric, rounds):
    right, long = "a = 1", "b = c + d + e + f + g + h"
    steps = [(right, "a = 2"), ("b", long[:-1])]
    traces = [Trace("", tuple(Round(None, (), code) for code in row), 0) for row in steps]
    validation_metric = ValidationMetric([[right], [long]], "strict", None, "bleu")
    chosen = choose_rounds(
        {0.5: traces}, validation_metric, SelectionSettings(metric=metric, max_rounds=1, significance=1)
    )
    assert (chosen.rounds, chosen.candidates[1].mended, chosen.candidates[1].broken) == (rounds, 0, 1)


@pytest.mark.parametrize(("rates", "kept"), [([10, 30, 20], 2), ([10, 30, 30], 3), ([None] * 3, 3)])
def test_the_epoch_that_passes_most_is_kept_across_a_resume(tmp_path, rates, kept):
    model = torch.nn.Linear(1, 1)
    for epoch, rate in enumerate(rates, 1):
        torch.nn.init.constant_(model.weight, epoch)
        best = BestEpoch(model, tmp_path / "best.pt", "pass_rate", SelectionSettings())
        best.offer(HistoryEntry(stage="generator", epoch=epoch, validation_pass_rate=rate), is_last=epoch == 3)
    assert best.restore(3) == model.weight.item() == kept


def test_a_server_gets_no_credit_for_the_runs_own_repairs(run, monkeypatch):
    def draft(_, prompts, sampling):
        return [Output("def f(x):\n    y = x + 0\n    return y * 2", False, False)] * len(prompts)

    monkeypatch.setattr(sagkit.Server, "draft", draft)
    served = sagkit.load_run(run.path, server=sagkit.Server(url="http://127.0.0.1:9", model="wrong"))
    for options in ({}, {"budget": 8}):
        result = evaluated(served, **options)
        assert (result["pass@1"], len({row["prediction"] for row in result["predictions"]})) == (0, 1)
        assert "|server:wrong|" in result["signature"] and "search:repair" not in result["signature"]
    with pytest.raises(sagkit.SagkitError, match="own generator can repair"):
        served.generate("add 2 times 3", rounds=1)


def test_sag_repairs_with_a_run_when_a_verifier_follows(run, data):
    sources = DatasetDict(train=data["test"].map(lambda _: {"target": "", "references": [""]}))

    def drafted(**settings):
        steps = [sagkit.Sag(model=run.path, budget=4, **settings), sagkit.Verify()]
        return sagkit.Pipeline(steps)(sagkit.load_data(sources, language="python"))

    repaired, reseeded, resampled = drafted(), drafted(seed=1), drafted(resample=True)
    counts = sagkit.describe_data(repaired)["steps"][-1]["summary"]["drafts"]["train"]
    assert counts["solved"] > counts["solved_at_once"]
    assert repaired["train"]["draft"] == reseeded["train"]["draft"] != resampled["train"]["draft"]
