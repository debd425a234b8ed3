"""Folders as each format wrote them must open whole in every later release."""

import json
import shutil
from pathlib import Path

import sagkit
from sagkit.crawlers import AtCoder

HERE = Path(__file__).parent


def test_a_dataset_of_format_1():
    data = sagkit.load_data(HERE / "dataset-1")
    assert data.num_rows == {"train": 19, "validation": 3, "test": 3}
    assert [step["name"] for step in sagkit.describe_data(data)["steps"]] == ["split", "dedup", "rag", "review"]
    again = sagkit.Review()(sagkit.Rag()(data))
    assert all(again[split][:] == data[split][:] for split in data)


def test_a_run_of_format_1():
    run = sagkit.load_run(HERE / "run-1")
    stored = list(map(json.loads, (run.path / "predictions/test.jsonl").read_text().splitlines()))
    result = sagkit.evaluate(run)
    assert [{key: row[key] for key in stored[0]} for row in json.loads(json.dumps(result["predictions"]))] == stored
    assert result["bleu"] == run.manifest["scores"]["test"]["bleu"]
    assert sagkit.score_file(run.path)["bleu"] == result["bleu"]
    assert {line["stage"] for line in run.history} == {"retrieval", "generator", "reviewer", "selection"}
    assert len(sagkit.SnapshotQueue.load(run.path / "queue.parquet").dataset(run.data["train"])) == 3 * 19


def test_a_crawl_of_format_1(tmp_path):
    folder = shutil.copytree(HERE / "crawl-1", tmp_path / "crawl")
    data = AtCoder(offline=True, cache=folder, contests="abc150", programs=1, test=0, validation=0).datasets()
    rows = data["cpp-python"]["train"]
    assert list(rows["target"]) == ["print(int(input()) + 1)", "print(int(input()) + 2)"]
    assert rows[1]["tests"] == [{"input": "1\n", "output": "3\n"}]
    assert sagkit.describe_data(data["cpp-python"])["permission"] == "A loopback server of our own"
