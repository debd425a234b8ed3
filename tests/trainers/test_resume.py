"""A run that is stopped, killed or short of disk space resumes to the same result."""

import itertools
import shutil
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import torch
from interruptions import before_each_step, interrupted_at_step, interrupted_at_write

from sagkit import Generator, SagkitError, load_run
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.trainers import train

RESULTS = ["generator/model.safetensors", "reviewer/model.safetensors", "queue.parquet", "predictions/test.jsonl"]


def outcome(run):
    history = [{**line, "seconds": None} for line in run.history]
    return history, [hash((run.path / name).read_bytes()) for name in RESULTS]


@pytest.mark.parametrize(
    ("interrupted", "where"),
    [
        pytest.param(interrupted_at_step, [1], id="before a checkpoint", marks=pytest.mark.slow),
        pytest.param(interrupted_at_write, ["history.jsonl", 3], id="after a snapshot"),
        pytest.param(interrupted_at_write, ["generator"], id="before the export", marks=pytest.mark.slow),
        pytest.param(interrupted_at_step, [18 + 4], id="in the reviewer"),
        pytest.param(interrupted_at_write, ["test.jsonl"], id="in the final scoring", marks=pytest.mark.slow),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(brief_run, few_pairs, brief, tmp_path, interrupted, where):
    with interrupted(*where):
        train("isagwr", few_pairs, settings=brief, output=tmp_path / "run")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert outcome(train("isagwr", output=moved, resume=True)) == outcome(brief_run)


@pytest.mark.slow
def test_a_kill_in_the_middle_of_writing_a_checkpoint(brief_run, few_pairs, brief, tmp_path, capsys):
    script = f"""
import os, signal, torch
from sagkit.trainers import train

save = torch.save
def killed(state, path):
    save(state, path)
    if "position" in state and state["position"]["step"] == 8:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = killed
torch.set_num_threads({torch.get_num_threads()})
train("isagwr", {str(few_pairs)!r}, settings={brief | {"checkpoint_minutes": 0}!r}, output="run")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    with pytest.raises(SagkitError, match=r"has not finished.*--resume"):
        load_run(tmp_path / "run")
    resumed = train(
        "isagwr", few_pairs, settings=brief | {"checkpoint_minutes": 10}, output=tmp_path / "run", resume=True
    )
    assert "after step 7 of" in capsys.readouterr().err
    assert outcome(resumed) == outcome(brief_run)


@pytest.mark.parametrize(
    ("owner", "writer", "target", "call"),
    [
        pytest.param(torch, "save", "generator.pt", 6, id="checkpoint"),
        pytest.param(pq, "write_table", "epoch-0002.parquet", 1, id="snapshot", marks=pytest.mark.slow),
        pytest.param(Generator, "save", "generator", 1, id="generator", marks=pytest.mark.slow),
        pytest.param(TrainedReviewer, "save", "reviewer", 1, id="reviewer", marks=pytest.mark.slow),
    ],
)
def test_a_full_disk_spares_the_last_checkpoint(
    brief_run, few_pairs, brief, tmp_path, monkeypatch, owner, writer, target, call
):
    resource = pytest.importorskip("resource")
    original, calls, limits = getattr(owner, writer), itertools.count(1), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = {}

    def checkpoints():
        return {path.name: path.read_bytes() for path in tmp_path.glob("run/checkpoints/*.pt")}

    def failing(contents, path, **options):
        if str(path).endswith(target) and next(calls) == call:
            before.update(checkpoints())
            resource.setrlimit(resource.RLIMIT_FSIZE, (500 if owner is pq else 50_000, limits[1]))
        try:
            return original(contents, path, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch, pytest.raises((SagkitError, OSError), match=r"too large|Free some space"):
        patch.setattr(owner, writer, failing)
        train("isagwr", few_pairs, settings=brief | {"checkpoint_minutes": 0}, output=tmp_path / "run")
    assert before and checkpoints() == before
    assert not list(tmp_path.rglob(".sagkit-partial-*"))
    resumed = train("isagwr", settings={"checkpoint_minutes": 10}, output=tmp_path / "run", resume=True)
    assert outcome(resumed) == outcome(brief_run)


@pytest.mark.slow
def test_a_second_process_is_refused_and_the_first_is_unharmed(brief_run, few_pairs, brief, tmp_path):
    command = [sys.executable, "-P", "-m", "sagkit", "train", "isagwr", "-o", tmp_path / "run", "--resume"]
    second = []

    def join(step, _):
        if step == 8:
            second.append(subprocess.run(command, capture_output=True, text=True, timeout=200))

    with before_each_step(join):
        assert outcome(train("isagwr", few_pairs, settings=brief, output=tmp_path / "run")) == outcome(brief_run)
    assert second[0].returncode == 1 and "Another process is training" in second[0].stderr


def test_a_folder_is_locked_while_a_run_trains_in_it(few_pairs, brief, tmp_path):
    with (
        before_each_step(lambda *_: train("seq2seq", output=tmp_path, resume=True)),
        pytest.raises(SagkitError, match="Another process"),
    ):
        train("seq2seq", few_pairs, settings=brief, output=tmp_path)


def test_a_run_resumes_only_as_it_began(brief_run, few_pairs, tmp_path):
    folder = shutil.copytree(brief_run.path, tmp_path / "run")
    changes = {
        "generator.epochs was 3 and is now 4": {"settings": {"generator.epochs": 4}},
        "the data has changed": {"data": few_pairs / "train.jsonl"},
        "the method was 'isagwr'": {"method": "sag"},
    }
    for message, change in changes.items():
        with pytest.raises(SagkitError, match=message):
            train(output=folder, resume=True, **change)
    with pytest.raises(SagkitError, match="already holds a run"):
        train(output=folder)
    assert outcome(train(output=folder, resume=True)) == outcome(brief_run)
