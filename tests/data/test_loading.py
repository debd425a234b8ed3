import json
import os
import subprocess
import sys

import datasets
import pytest

from sagkit import Rag, Review, SagkitError, load_data, save_data
from sagkit.data.schema.record import record_of
from sagkit.data.splits import with_validation


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps({"source": name, "target": "x"}))


def sources(data):
    return {split: list(rows["source"]) for split, rows in data.items()}


def test_split_files_are_found_by_name(tmp_path):
    write(tmp_path, "My-Train-0.json", "My-Train-1.json", "dev.jsonl", "TEST.json", "old/train.json")
    write(tmp_path, "dataset_infos.json", "tables.json", ".hidden.json")
    assert sources(load_data(tmp_path)) == {
        "train": ["My-Train-0.json", "My-Train-1.json"],
        "validation": ["dev.jsonl"],
        "test": ["TEST.json"],
    }


@pytest.mark.parametrize("name", ["more.jsonl", "test.xlsx", "dev.txt", "test/0.jsonl"])
def test_a_file_of_rows_is_never_left_out(tmp_path, name):
    write(tmp_path, "train.json", "eval.py", "test.log")
    assert list(load_data(tmp_path)) == ["train"]
    write(tmp_path, name)
    with pytest.raises(SagkitError, match=f"would not be read, in {name}. "):
        load_data(tmp_path)


def test_a_split_of_another_name_is_never_left_out(tmp_path):
    write(tmp_path, "a.json", "b.json")
    card = "---\nconfigs:\n- config_name: default\n  data_files:\n  - {split: hard, path: b.json}\n%s---\n"
    (tmp_path / "README.md").write_text(card % "")
    assert sources(load_data(tmp_path)) == {"train": ["b.json"]}
    (tmp_path / "README.md").write_text(card % "  - {split: train, path: a.json}\n")
    with pytest.raises(SagkitError, match="would not be read, in the split 'hard'"):
        load_data(tmp_path)


@pytest.mark.parametrize(
    ("names", "message"), [(["train.json", "train.jsonl"], "could each be the train"), ([], "no split files")]
)
def test_an_unclear_folder_is_refused(tmp_path, names, message):
    write(tmp_path, *names)
    with pytest.raises(SagkitError, match=message):
        load_data(tmp_path)


@pytest.mark.parametrize("name", ["pairs.csv", "data/pairs.jsonl", "conalla", ""])
def test_a_missing_path_is_not_looked_for_on_the_hub(name):
    with pytest.raises(SagkitError, match=r"no file or folder.*conala"):
        load_data(name)


def test_datasets_objects_and_their_folders_are_read(tmp_path):
    given = datasets.DatasetDict(dev=datasets.Dataset.from_dict({"q": ["a"], "target": ["b"]}))
    given.save_to_disk(tmp_path / "arrow")
    for data in (given, tmp_path / "arrow"):
        assert sources(load_data(data, source_column="q")) == {"validation": ["a"]}


def test_a_group_in_two_splits_is_reported(tmp_path, capsys):
    write(tmp_path, "train.json", "test.json")
    for file in tmp_path.iterdir():
        file.write_text(json.dumps({"source": file.name, "target": "x", "group": "g"}))
    load_data(tmp_path)
    assert "in both train and test" in capsys.readouterr().err


def test_a_saved_dataset_opens_whole_in_sagkit_and_in_datasets(pairs, tmp_path):
    data = Review()(Rag()(load_data(pairs)))
    data["test"] = data["test"].select([])
    save_data(data, tmp_path / "saved")
    (tmp_path / "saved").rename(tmp_path / "moved")
    ours = load_data(tmp_path / "moved")
    plain = datasets.load_dataset(str(tmp_path / "moved"), cache_dir=str(tmp_path / "cache"))
    for opened in (ours, plain):
        assert {split: rows[:] for split, rows in opened.items()} == {s: data[s][:] for s in ("train", "validation")}
    assert [step["name"] for step in record_of(ours)["steps"]] == ["rag", "review"]


def test_a_missing_split_is_called_missing(pairs, tmp_path):
    save_data(load_data(pairs), tmp_path)
    (tmp_path / "train.parquet").unlink()
    with pytest.raises(SagkitError, match=r"train\.parquet is missing"):
        load_data(tmp_path)


def test_a_newer_format_is_refused(pairs, tmp_path):
    save_data(load_data(pairs), tmp_path)
    manifest = json.loads((tmp_path / "sagkit.json").read_text())
    assert manifest["format_version"] == 1
    (tmp_path / "sagkit.json").write_text(json.dumps({**manifest, "format_version": 3}))
    with pytest.raises(SagkitError, match="Upgrade sagkit"):
        load_data(tmp_path)


def test_validation_is_held_out_by_group(conala):
    data = with_validation(conala)
    assert 238 <= len(data["validation"]) < 260
    assert not set(data["train"]["group"]) & set(data["validation"]["group"])
    assert sorted([*data["train"]["id"], *data["validation"]["id"]]) == sorted(conala["train"]["id"])
    assert data["validation"][:] == with_validation(conala)["validation"][:]


def test_a_dominant_group_stays_in_train():
    rows = datasets.Dataset.from_dict({"source": list("abcdefghij"), "target": ["x"] * 10, "group": list("1111111112")})
    assert list(with_validation(load_data(rows))["validation"]["source"]) == ["j"]


def test_the_demo_task_is_seeded_runnable_and_has_no_leak():
    data = load_data("demo")
    assert data["test"][:] == load_data("demo")["test"][:]
    targets = [target for rows in data.values() for target in rows["target"]]
    assert len(set(targets)) == len(targets)
    for target in targets:
        compile(target, "demo", "exec")


def test_a_hub_dataset_is_read_without_retyping(server, tmp_path):
    commit = "a" * 40
    card = "---\nconfigs:\n- config_name: big\n  data_files: b.csv\n- config_name: small\n  data_files:\n"
    card += "  - {split: train, path: 'data/a-*'}\n  - {split: dev, path: b.csv}\n- config_name: more\n  data_files:\n"
    files = {
        "README.md": card + "  - {split: test, path: b.csv}\n  - {split: prompt, path: 'data/a-*'}\n---\n",
        "data/a-0.csv": "source,target\nnothing,None\n",
        "b.csv": "source,target\nbond,007\n",
    }
    info = {"id": "me/code", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
    server.pages["/api/datasets/me/code"] = (json.dumps(info).encode(), {})
    for number, (name, text) in enumerate(files.items()):
        headers = {"X-Repo-Commit": commit, "ETag": f'"{number}"'}
        server.pages[f"/datasets/me/code/resolve/{commit}/{name}"] = (text.encode(), headers)
    script = """
import sagkit
for name in ("me/code:small", "me/code", "me/other", "me/code:more", "me/code:more:test"):
    try:
        print({split: list(rows["target"]) for split, rows in sagkit.load_data(name).items()})
    except sagkit.SagkitError as error:
        print(error)
"""
    environment = {**os.environ, "HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_XET": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    read, unclear, missing, partial, chosen = result.stdout.splitlines()
    assert read == str({"train": ["None"], "validation": ["007"]})
    assert "several configurations" in unclear
    assert "the Hub did not give it" in missing
    assert "in the split 'prompt'. To read it without them, name the splits: me/code:more:test." in partial
    assert chosen == str({"test": ["007"]})
