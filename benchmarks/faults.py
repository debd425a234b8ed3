"""Fault injection: check that killed runs resume exactly, and that long runs do not leak memory.

    python benchmarks/faults.py kills
    python benchmarks/faults.py memory

`kills` trains ISAGWR once undisturbed. Then, for each of 20 random moments of that time, it starts a new run, sends it
SIGKILL at that moment, resumes it, and compares every file. It needs fork, and runs on the CPU.
`memory` trains for 50 epochs, and prints the resident memory after every fifth.
"""

import hashlib
import json
import os
import random
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import torch
from datasets import DatasetDict
from measuring import arguments, timed

import sagkit
from sagkit.core.storage import MANIFEST
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers import train

# Each step is followed by a checkpoint, so that many kills land in a write.
KILLED = {
    "model.name": "scratch",
    "checkpoint_minutes": 0,
    "generator.epochs": 3,
    "queue.size": 2,
    "reviewer.epochs": 2,
    "selection.thresholds": [0.5],
}
STAGES = {
    "save_checkpoint": "saving",
    "new_file": "saving",
    "save": "saving",
    "create_run": "starting",
    "train_reviewer": "the reviewer",
    "train_generator": "training",
    "snapshot": "drafting",
    "choose_inference": "choosing",
    "finish": "scoring",
}


def some_rows(count: int) -> DatasetDict:
    data = sagkit.load_data("demo")
    return sagkit.load_data(
        DatasetDict(
            {split: rows.select(range(count if split == "train" else count // 4)) for split, rows in data.items()}
        )
    )


def train_in_child(folder: Path, kill_after: float = 0) -> int:
    """Train in a child process and return its exit code. A child that is killed first records its stage."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def kill(_: int, frame: Any) -> None:
        names = [entry.name for entry in traceback.extract_stack(frame)]
        folder.with_name("stage").write_text(next((STAGES[name] for name in STAGES if name in names), "the rest"))
        os.kill(os.getpid(), signal.SIGKILL)

    try:
        signal.signal(signal.SIGALRM, kill)
        signal.setitimer(signal.ITIMER_REAL, kill_after)
        with folder.with_name("log").open("w") as log, redirect_stderr(log):
            train("isagwr", some_rows(128), settings=KILLED, output=folder, resume=True)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def contents(folder: Path) -> dict[str, Any]:
    """Hash every file of a run, ignoring the timings in the manifest and the history."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    found: dict[str, Any] = {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).digest() for path in files
    }
    found[MANIFEST] = json.loads((folder / MANIFEST).read_bytes()) | {"seconds": 0}
    found["history.jsonl"] = [line.as_dict() | {"seconds": 0} for line in RunFolder(folder).history()]
    return found


def kills(folder: Path) -> None:
    os.environ["ACCELERATE_USE_CPU"] = "1"
    seconds, code = timed(train_in_child, folder / "whole")
    assert code == 0
    expected, rng, stages, same = contents(folder / "whole"), random.Random(0), Counter(), 0
    while stages.total() < 20:
        run, moment = folder / "run", rng.uniform(0, seconds)
        if train_in_child(run, moment) == -signal.SIGKILL:
            stages[stage := (folder / "stage").read_text()] += 1
            found = contents(run) if train_in_child(run) == 0 else {}
            differing = sorted(name for name in {*found, *expected} if found.get(name) != expected.get(name))
            same += not differing
            print(f"killed after {moment:4.1f} s, in {stage}: {differing or 'the same'}", flush=True)
        shutil.rmtree(run)
    print(
        f"{same} of 20 resumed runs equal the undisturbed one in all {len(expected)} files. Killed in: {dict(stages)}"
    )
    sys.exit(same < 20)


def memory(folder: Path) -> None:
    log, start = RunFolder.log, time.monotonic()

    def logged(own: RunFolder, entry: HistoryEntry) -> None:
        log(own, entry)
        if entry.stage == "generator" and entry.epoch % 5 == 0:
            line = f"epoch {entry.epoch}: {psutil.Process().memory_info().rss / 2**20:.0f} MiB"
            if torch.cuda.is_available():
                line += f", and {torch.cuda.memory_reserved() / 2**20:.0f} MiB on the GPU"
            print(f"{line}, after {time.monotonic() - start:.0f} s", flush=True)

    RunFolder.log = logged
    settings = {"model.name": "scratch", "generator.epochs": 50, "reviewer.epochs": 1}
    with (folder / "log").open("w") as notes, redirect_stderr(notes):
        train("isagwr", some_rows(128), settings=settings, output=folder / "run")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("work", choices=["kills", "memory"])
    with TemporaryDirectory() as name:
        {"kills": kills, "memory": memory}[parser.parse_args().work](Path(name))
