import shutil
import signal
import subprocess
import sys

import pytest
import torch

from sagkit import SagkitError, load_run
from sagkit.generators.base import Generator
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers import train
from sagkit.trainers.loop.training_loop import TrainingLoop

RESULTS = ["generator/model.safetensors", "reviewer/model.safetensors", "queue.parquet", "predictions/test.jsonl"]


def outcome(run):
    history = [{**line, "seconds": None} for line in run.history]
    return history, [hash((run.path / name).read_bytes()) for name in RESULTS]


@pytest.fixture(scope="module")
def uninterrupted(pairs, quick, tmp_path_factory):
    return train("isagwr", pairs, settings=quick, output=tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize(
    ("owner", "method", "call"),
    [
        (TrainingLoop, "_step", 1),
        (RunFolder, "log", 3),
        (Generator, "save", 1),
        (TrainedReviewer, "loss", 6),
        (RunFolder, "predictions", 2),
    ],
    ids=["before a checkpoint", "after a snapshot", "before the export", "in the reviewer", "in the final scoring"],
)
def test_a_resumed_run_equals_an_uninterrupted_one(
    uninterrupted, pairs, quick, tmp_path, monkeypatch, owner, method, call
):
    original, calls = getattr(owner, method), iter(range(1, 1000))

    def interrupted(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, method, interrupted)
        train("isagwr", pairs, settings=quick, output=tmp_path / "run")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert outcome(train("isagwr", output=moved, resume=True)) == outcome(uninterrupted)


def test_a_kill_in_the_middle_of_writing_a_checkpoint(uninterrupted, pairs, quick, tmp_path, capsys):
    script = f"""
import os, signal, torch
from sagkit.trainers import train

save = torch.save
def killed(state, path):
    save(state, path)
    if "position" in state and state["position"]["step"] == 13:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = killed
torch.set_num_threads({torch.get_num_threads()})
train("isagwr", {str(pairs)!r}, settings={quick | {"checkpoint_minutes": 0}!r}, output="run")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    with pytest.raises(SagkitError, match=r"has not finished.*--resume"):
        load_run(tmp_path / "run")
    resumed = train("isagwr", pairs, settings=quick | {"checkpoint_minutes": 10}, output=tmp_path / "run", resume=True)
    assert "after step 12 of" in capsys.readouterr().err
    assert outcome(resumed) == outcome(uninterrupted)


@pytest.mark.parametrize(
    ("owner", "method", "call"),
    [(TrainingLoop, "_save", 2), (RunFolder, "save_snapshot", 2), (Generator, "save", 1), (TrainedReviewer, "save", 1)],
    ids=["checkpoint", "snapshot", "generator", "reviewer"],
)
def test_a_full_disk_spares_the_last_checkpoint(
    uninterrupted, pairs, quick, tmp_path, monkeypatch, owner, method, call
):
    resource = pytest.importorskip("resource")
    original, calls, limits = getattr(owner, method), iter(range(1, 1000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = {}

    def checkpoints():
        return {path.name: path.read_bytes() for path in tmp_path.glob("run/checkpoints/*.pt")}

    def failing(*arguments):
        if next(calls) == call:
            before.update(checkpoints())
            resource.setrlimit(resource.RLIMIT_FSIZE, (500 if method == "save_snapshot" else 50_000, limits[1]))
        try:
            return original(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch, pytest.raises((SagkitError, OSError), match=r"too large|Free some space"):
        patch.setattr(owner, method, failing)
        patch.setattr("sagkit.trainers.loop.training_loop._WORK_A_SAVE", 0)
        train("isagwr", pairs, settings=quick, output=tmp_path / "run")
    assert before and checkpoints() == before
    assert not list(tmp_path.rglob(".sagkit-partial-*"))
    assert outcome(train("isagwr", output=tmp_path / "run", resume=True)) == outcome(uninterrupted)


def test_a_second_process_is_refused_and_the_first_is_unharmed(uninterrupted, pairs, quick, tmp_path, monkeypatch):
    command = [sys.executable, "-P", "-m", "sagkit", "train", "isagwr", "-o", tmp_path / "run", "--resume"]
    save, second = RunFolder.save_snapshot, []

    def joined(folder, epoch, rows):
        if epoch == 2:
            second.append(subprocess.run(command, capture_output=True, text=True, timeout=200))
        save(folder, epoch, rows)

    monkeypatch.setattr(RunFolder, "save_snapshot", joined)
    assert outcome(train("isagwr", pairs, settings=quick, output=tmp_path / "run")) == outcome(uninterrupted)
    assert second[0].returncode == 1 and "Another process is training" in second[0].stderr


def test_a_run_resumes_only_as_it_began(uninterrupted, pairs):
    before = outcome(uninterrupted)
    changes = {
        "generator.epochs was 3 and is now 4": {"settings": {"generator.epochs": 4}},
        "the data has changed": {"data": pairs / "train.jsonl"},
        "the method was 'isagwr'": {"method": "sag"},
    }
    for message, change in changes.items():
        with pytest.raises(SagkitError, match=message):
            train(output=uninterrupted.path, resume=True, **change)
    with pytest.raises(SagkitError, match="already holds a run"):
        train(output=uninterrupted.path)
    assert outcome(train(output=uninterrupted.path, resume=True)) == before
