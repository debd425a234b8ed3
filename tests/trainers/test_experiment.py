"""Experiments: grids of runs and evaluations."""

import json
import statistics

import pytest
from interruptions import before_each_step, ctrl_c_at_step

import sagkit
from sagkit import SagkitError
from sagkit.trainers import run_experiment
from sagkit.trainers.experiments.grid import read_grid, shipped_experiments

GRID = """
methods = ["seq2seq", "sag"]
seeds = [0, 1]
equal_steps = true
[set]
precision = "fp32"
model.max_output_tokens = 16
generator.epochs = 2
queue.rows = 16
selection.max_rounds = 1
"""


@pytest.mark.slow
def test_a_stopped_grid_goes_on_and_ends_in_compares_table(cli, few_pairs, tmp_path, monkeypatch):
    (tmp_path / "grid.toml").write_text(GRID)
    command = ["experiment", "grid.toml", "--data", few_pairs, "--model", "scratch", "-o", "out"]
    with ctrl_c_at_step(6):
        assert cli(*command).returncode == 130
    steps = []
    with before_each_step(lambda number, _: steps.append(number)):
        result = json.loads(cli(*command, "--json").stdout)
    assert len(steps) == 3 * 5  # The first run had finished.

    names = [f"{method},seed={seed}" for method in ("seq2seq", "sag") for seed in (0, 1)]
    runs = [sagkit.load_run(f"out/{name}").manifest for name in names]
    assert [(run["planned_steps"], run["settings"]["seed"]) for run in runs] == [(5, 0), (5, 1)] * 2
    monkeypatch.chdir("out")
    assert result["systems"] == sagkit.compare(names)["systems"]
    monkeypatch.chdir("..")
    scores = [run["scores"]["test"]["bleu"] for run in runs[2:]]
    assert result["means"][1]["bleu"] == {"mean": statistics.mean(scores), "sd": statistics.stdev(scores)}
    with before_each_step(lambda *_: pytest.fail("a finished grid trains nothing")):
        assert "sag, mean of 2 seeds" in cli(*command).stdout
        assert "Cannot go on" in cli(*command, "--set", "generator.warmup=0").stderr


def test_each_run_is_evaluated_each_way_and_an_oracle_is_marked(cli, few_pairs, brief, tmp_path):
    settings = [word for key, value in brief.items() for word in ("--set", f"{key}={value}")]
    command = ["experiment", "reviewer", "--recipe", "scratch", "--data", few_pairs, *settings, "-o", "out"]
    assert "Cannot load" in cli(*command, "--model", "./a/b/none").stderr
    lines = [line.split()[1:3] for line in cli(*command).stdout.splitlines() if line.startswith("BLEU")]
    assert [name for name, _ in lines] == [
        f"isagwr,masks={masks}" for masks in ("none", "random", "reviewer", "oracle")
    ]
    assert [after == "(oracle)" for _, after in lines] == [False, False, False, True]


@pytest.mark.parametrize("name", shipped_experiments())
def test_the_shipped_experiments_are_sound(name, tmp_path):
    """The output folder is looked at only after every run's settings have passed their checks."""
    (tmp_path / "taken").touch()
    with pytest.raises(SagkitError, match="already holds other work"):
        run_experiment(name, tmp_path)
    grid = read_grid(name)
    systems = {"methods": 4, "equal-steps": 4, "retrieval-rank": 64, "queue-size": 5, "reviewer": 4, "hearthstone": 2}
    systems |= {"cpp-python": 4, "cpp-python-controls": 4, "cpp-python-selftrain": 8, "cpp-python-verified": 5}
    systems |= {"demo": 6, "java-python-selftrain": 3}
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
