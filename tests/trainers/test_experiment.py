import json
import statistics

import pytest

import sagkit
from sagkit import SagkitError
from sagkit.trainers import run_experiment
from sagkit.trainers.experiments.grid import read_grid, shipped_experiments
from sagkit.trainers.experiments.runner import _check
from sagkit.trainers.loop.training_loop import TrainingLoop

GRID = """
methods = ["seq2seq", "sag"]
seeds = [0, 1]
equal_steps = true
set = { precision = "fp32", generator.epochs = 2, queue.rows = 16, selection.max_rounds = 1 }
"""


def test_a_stopped_grid_goes_on_and_ends_in_compares_table(cli, pairs, tmp_path, monkeypatch):
    (tmp_path / "grid.toml").write_text(GRID)
    command = ["experiment", "grid.toml", "--data", pairs, "--model", "scratch", "-o", "out"]
    step, steps = TrainingLoop._step, []

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 18:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(TrainingLoop, "_step", counted)
    assert cli(*command).returncode == 130
    result = json.loads(cli(*command, "--json").stdout)
    assert len(steps) == 4 * 17 + 1

    names = [f"{method},seed={seed}" for method in ("seq2seq", "sag") for seed in (0, 1)]
    runs = [sagkit.load_run(f"out/{name}").manifest for name in names]
    assert [(run["planned_steps"], run["settings"]["seed"]) for run in runs] == [(17, 0), (17, 1)] * 2
    monkeypatch.chdir("out")
    assert result["systems"] == sagkit.compare(names)["systems"]
    monkeypatch.chdir("..")
    scores = [run["scores"]["test"]["bleu"] for run in runs[2:]]
    assert result["means"][1]["bleu"] == {"mean": statistics.mean(scores), "sd": statistics.stdev(scores)}
    assert "sag, mean of 2 seeds" in cli(*command).stdout
    assert "Cannot go on" in cli(*command, "--set", "generator.warmup=0").stderr
    assert len(steps) == 4 * 17 + 1


def test_each_run_is_evaluated_each_way_and_an_oracle_is_marked(cli, pairs, quick, tmp_path):
    settings = [
        word for key, value in (quick | {"generator.epochs": 1}).items() for word in ("--set", f"{key}={value}")
    ]
    command = ["experiment", "reviewer", "--recipe", "scratch", "--data", pairs, *settings, "-o", "out"]
    assert "Cannot load" in cli(*command, "--model", "./a/b/none").stderr
    lines = [line.split()[1:3] for line in cli(*command).stdout.splitlines() if line.startswith("BLEU")]
    assert [name for name, _ in lines] == [f"isagwr,masks={one}" for one in ("none", "random", "reviewer", "oracle")]
    assert [after == "(oracle)" for _, after in lines] == [False, False, False, True]


@pytest.mark.parametrize("name", shipped_experiments())
def test_the_shipped_experiments_are_sound(name):
    grid = read_grid(name)
    for cell in grid.cells():
        _check(grid, cell, grid.recipe, None, cell.settings)
    systems = {"methods": 4, "equal-steps": 4, "retrieval-rank": 64, "queue-size": 5, "reviewer": 4, "hearthstone": 2}
    systems |= {"cpp-python": 4, "cpp-python-controls": 4}
    assert len(grid.cells()) * len(grid.evaluations()) == systems[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('methods = "rag"', "may have from 2"),
        ('method = ["rag", "sag"]', "Did you mean methods?"),
        ('methods = ["rag", "rag"]', "rag twice"),
        ('methods = ["rga", "sag"]', "no trainer"),
        ('methods = "sag"\nvary.queue.size = [0, 1]', "queue.size cannot be 0"),
        ('methods = "sag"\nvary.seed = [0, 1]', "seeds = "),
        ('methods = "sag"\nvary.model.name = ["a", "b"]', "cannot also be set"),
        ('methods = ["sag", "isagwr"]\nevaluate.masks = "none"', "sag has no reviewer"),
        ('methods = ["seq2seq", "rag"]\nevaluate.retrieval_rank = 2', "seq2seq reads no draft"),
        (f'methods = "rag"\nseeds = {list(range(999))}\nvary.a = {list(range(999))}', "998,001"),
    ],
    ids=range(10),
)
def test_a_mistake_anywhere_stops_the_grid_before_it_starts(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(SagkitError, match=message):
        run_experiment(tmp_path / "grid.toml", tmp_path / "out", model="scratch")
    assert not (tmp_path / "out").exists()
