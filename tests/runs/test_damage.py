"""A run that is damaged, interrupted or used twice at once gives the right result or a clear error."""

import json
import shutil

import pytest

import sagkit
from sagkit import SagkitError
from sagkit.core.storage import write_json_lines


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "run")


@pytest.mark.parametrize(("part", "change"), [("generator", 1), ("generator", -1), ("reviewer", 1)])
def test_weights_that_do_not_fit_their_config(cli, copy, part, change):
    config = json.loads((path := copy / part / "config.json").read_text())
    key = next(key for key in ("num_layers", "encoder_layers") if key in config)
    path.write_text(json.dumps(config | {key: config[key] + change}))
    done = cli("evaluate", copy)
    assert done.returncode == 1
    assert part in done.stderr
    assert "do not fit" in done.stderr


def test_a_missing_generator_is_not_looked_up_on_the_hub(cli, copy, server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    shutil.rmtree(copy / "generator")
    done = cli("generate", "run", "add a and b")
    assert (done.returncode, server.requests) == (1, [])
    assert "run/generator" in done.stderr
    assert "no such folder" in done.stderr


@pytest.mark.parametrize(
    "name", ["generator/model.safetensors", "reviewer/model.safetensors", "generator/tokenizer.json"]
)
def test_push_refuses_a_truncated_file(cli, copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    assert f"{name} is cut short" in cli("push", copy, "me/model", "--dry-run").stderr


def test_another_memory_does_not_change_the_scored_rows(cli, trained, tmp_path):
    (tmp_path / "other").mkdir()
    for split in ("train", "test"):
        (tmp_path / "other" / f"{split}.jsonl").write_text(json.dumps({"source": split, "target": f"{split} = 1"}))
    assert cli("evaluate", trained.path, "--retrieve-from=other", "-o", "o.jsonl").returncode == 0
    rows = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert [row["source"] for row in rows] == list(trained.data["test"]["source"])
    assert all("train = 1" in json.dumps(row) for row in rows)


def test_the_second_writer_of_one_file_keeps_its_own(tmp_path):
    def rows():
        write_json_lines(tmp_path / "o.jsonl", [{"by": "first"}], replace=False)
        yield {"by": "second"}

    with pytest.raises(SagkitError, match="Another command wrote"):
        write_json_lines(tmp_path / "o.jsonl", rows(), replace=False)
    assert [json.loads(path.read_text())["by"] for path in sorted(tmp_path.iterdir())] == ["second", "first"]


def test_a_test_split_with_no_answers_gets_predictions_and_no_score(few_pairs, brief, tmp_path):
    folder = shutil.copytree(few_pairs, tmp_path / "data")
    (folder / "test.jsonl").write_text('{"source": "add b and a"}\n')
    run = sagkit.trainers.train("seq2seq", folder, settings=brief | {"generator.epochs": 1}, output=tmp_path / "run")
    assert "prediction" in json.loads((run.path / "predictions" / "test.jsonl").read_text())
    assert list(json.loads((run.path / "sagkit.json").read_text())["scores"]) == ["validation"]
