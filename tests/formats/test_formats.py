"""What a release stored must open whole in every later one, and what it offered must still be there."""

import json
import pickle
import shutil
from pathlib import Path

import interface
import pytest

import sagkit
from sagkit.core.storage import read_json_lines, read_manifest, write_manifest
from sagkit.crawlers import AtCoder
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers import run_experiment, train
from sagkit.translation.discovery import SourceFile
from sagkit.translation.output_folder import OutputFolder
from sagkit.translation.results import TranslatedFile

HERE = Path(__file__).parent
# What has changed on purpose. Each has its upgrade step in the changelog.
CHANGED = {"python": ["sagkit.score takes protocol='conala'"]}


def test_a_dataset_of_format_2():
    data = sagkit.load_data(HERE / "dataset-2")
    assert data["train"][:]["target"] == [f"print({number})" for number in range(12)]
    assert data["test"][:]["source"] == ["say 12"]
    assert sagkit.describe_data(data)["target_language"] == "python"


def test_a_dataset_of_format_1():
    data = sagkit.load_data(HERE / "dataset-1")
    assert data.num_rows == {"train": 19, "validation": 3, "test": 3}
    assert [step["name"] for step in sagkit.describe_data(data)["steps"]] == ["split", "dedup", "rag", "review"]
    again = sagkit.Review(oracle=True)(sagkit.Rag()(data))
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


def test_an_experiment_of_format_1_is_compared_again_with_no_training(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE, tmp_path / "formats"))

    def contents():
        return {path: path.read_bytes() for path in Path("experiment-1").rglob("[!.]*") if path.is_file()}

    before = contents()
    result = run_experiment("experiment-1.toml", "experiment-1", "dataset-1", model="run-1")
    names = [f"rag,seed={seed},rounds={rounds}" for rounds in (0, 1) for seed in (0, 1)]
    assert {one["name"]: round(one["bleu"], 4) for one in result["systems"]} == dict.fromkeys(names, 31.8481)
    Path("experiment-1/comparison.json").unlink()
    assert contents() == before


def test_an_unfinished_run_of_format_1_ends_as_it_would_have(tmp_path, capsys):
    """It stopped in its second epoch, with a snapshot in its queue. The losses are those of an undisturbed twin."""
    run = train("isagwr", output=shutil.copytree(HERE / "unfinished-run-1", tmp_path / "run"), resume=True)
    assert "Resuming the generator after step 9 of 30" in capsys.readouterr().err
    losses = [line["loss"] for line in run.history if "loss" in line]
    assert losses == pytest.approx([0.607933, 0.561698, 0.538012, 0.806951], rel=1e-3)
    assert sagkit.SnapshotQueue.load(run.path / "queue.parquet").epochs == [2, 3]


def test_a_translation_of_format_1(tmp_path):
    path = shutil.copytree(HERE / "translation-1", tmp_path / "translated")
    stored, file = read_manifest(path, "translation"), SourceFile("a.cpp", "a.py", "")
    with OutputFolder.opened(path, stored["options"]) as folder:
        assert sorted(answer.translation[:7] for answer in folder.answers.values()) == ["def bad", "def nex", "def twi"]
        folder.check([file], [file])  # It is known as sagkit's own, so it may be written again.
        folder.write([])
    assert json.loads(json.dumps(read_manifest(path, "translation"))) == stored
    functions = TranslatedFile.read(stored["files"]["a.py"]["result"], path).functions
    assert [function.label for function in functions] == ["verified", "differs", "does not compile"]
    assert functions[1].finding.words == "the results differ: for next(0), expected 1 but got 2"


def test_a_queue_of_format_1():
    rows, state = sagkit.load_data(HERE / "dataset-1")["train"], json.loads((HERE / "queue-1/state.json").read_text())
    saved, restored = sagkit.SnapshotQueue.load(HERE / "queue-1/queue.parquet"), sagkit.SnapshotQueue(size=2)
    restored.load_state_dict(state)
    assert (saved.size, saved.rows, saved.seed, saved.false_mask_rate) == (2, 6, 3, 0.3)
    for queue in (saved, restored):
        assert queue.epochs == [2, 3]
        drafted = queue.dataset(rows)[len(rows) :]
        for key in ("id", "draft", "mask_spans"):
            assert drafted[key] == [value for snapshot in state["snapshots"] for value in snapshot[key]]


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 2}, "queue format 2.*Upgrade sagkit"), ({"kind": "run"}, "holds a run")]
)
def test_a_queue_refuses_a_state_that_it_cannot_read_and_keeps_its_own(change, message):
    queue = sagkit.SnapshotQueue.load(HERE / "queue-1/queue.parquet")
    with pytest.raises(sagkit.SagkitError, match=message):
        queue.load_state_dict(queue.state_dict() | {"snapshots": []} | change)
    assert queue.epochs == [2, 3]


@pytest.mark.parametrize("kind", interface.KINDS)
def test_the_released_interface_still_holds(kind):
    released = {fact for file in HERE.glob("interface-*.json") for fact in json.loads(file.read_text())[kind]}
    assert released and interface.broken(released, set(interface.KINDS[kind]())) == CHANGED.get(kind, [])


def test_an_argument_may_become_optional_but_not_required():
    assert interface.broken({"f requires ['a', 'b']"}, {"f requires ['a']"}) == []
    assert interface.broken({"f requires ['a']"}, {"f requires ['a', 'b']"}) == ["f requires ['a']"]
    assert interface.broken({"f requires []"}, set()) == ["f requires []"]


@pytest.mark.parametrize("name", sagkit.__all__)
def test_a_public_name_can_be_pickled(name):
    assert pickle.loads(pickle.dumps(getattr(sagkit, name))) is getattr(sagkit, name)


@pytest.mark.parametrize("name", ["run-1", "unfinished-run-1"])
def test_typed_records_give_back_what_was_stored(name):
    folder = RunFolder(HERE / name)
    assert folder.manifest().as_dict() == read_manifest(folder.path, "run")
    lines = json.loads(json.dumps([entry.as_dict() for entry in folder.history()]))
    assert lines == read_json_lines(folder.history_file)


def test_a_manifest_of_the_wrong_shape_is_explained(tmp_path):
    run = shutil.copytree(HERE / "run-1", tmp_path / "run")
    write_manifest(run, "run", read_manifest(run, "run") | {"inference": {"rounds": "many"}})
    with pytest.raises(sagkit.SagkitError, match=r"damaged record \(inference.rounds"):
        sagkit.load_run(run)
