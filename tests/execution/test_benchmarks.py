"""The benchmarks that have tests, scored from the files that people already have."""

import json

import pytest

import sagkit


@pytest.fixture
def scored(cli, needs, shared, tmp_path):
    needs("bwrap")

    def run(name, rows, *flags):
        (tmp_path / "p.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        origin = ["--language=python"] if name.endswith(".jsonl") else ["--from", shared]
        done = cli("score", "--predictions=p.jsonl", "--data", name, *origin, "--execute", "--json", *flags)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


@pytest.mark.parametrize(
    ("name", "tested"),
    [
        ("humaneval", 164),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [("mbpp", 500), ("odex", 343), ("cpp-python", 287)]),
    ],
)
def test_every_reference_passes_and_no_empty_program_does(scored, shared, name, tested):
    rows = [{"id": key, "prediction": ""} for key in sagkit.load_data(name, from_folder=shared)["test"]["id"]]
    execution = scored(name, rows, "--check-references", "--timeout=60")["execution"]
    assert (execution["passed"], execution["references"]["failures"]) == (0, [])
    assert execution["references"]["passed"] == len(rows) - execution["untested_rows"] >= tested


@pytest.mark.parametrize("count", [4, pytest.param(164, marks=pytest.mark.slow)])
def test_completions_and_solutions_in_any_order(scored, shared, tmp_path, count):
    tasks, name = sagkit.load_data("humaneval", from_folder=shared)["test"].to_list(), "humaneval"
    if count < len(tasks):
        tasks, name = tasks[:count], "test.jsonl"
        (tmp_path / name).write_text("".join(json.dumps(task) + "\n" for task in tasks))
    right = [{"task_id": task["id"], "completion": task["target"]} for task in tasks]
    whole = [{"task_id": task["id"], "solution": task["source"] + task["target"]} for task in tasks]
    wrong = [{"task_id": task["id"], "completion": "    return 'no'\n"} for task in tasks]
    result = scored(name, wrong + right[::-1], "--k=2")
    assert (result["pass@1"], result["pass@2"]) == (50, 100)
    assert scored(name, whole[::-1])["pass@1"] == 100
    assert "no prediction for 1 row(s), such as the task_id 'HumanEval/0'" in scored(name, right[1:])


def test_public_tests_never_score(cli, needs, tmp_path):
    needs("bwrap")
    row = {"prediction": "def f(x): return 1", "public_tests": ["assert f(1) == 1"], "tests": ["assert f(2) == 2"]}
    (tmp_path / "p.jsonl").write_text(json.dumps(row))
    assert (
        json.loads(cli("score", "--predictions=p.jsonl", "--language=python", "--execute", "--json").stdout)["pass@1"]
        == 0
    )
