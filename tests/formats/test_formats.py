"""Folders as each format wrote them must open whole in every later release."""

import json
from pathlib import Path

import sagkit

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
