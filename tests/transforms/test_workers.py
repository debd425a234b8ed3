"""Shards on workers: the same rows on every executor, whatever is killed, and a worker that cannot judge."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import sagkit
from sagkit.core.errors import SagkitError

# The offline kit for a GPU host has no room for datatrove.
executors = pytest.importorskip("sagkit.sharding.executors")

ROWS = [{"source": f"give {n}", "target": f"def f():\n    return {n}", "tests": ["assert f() < 2"]} for n in range(4)]


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return tmp_path / "rows.jsonl"


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "ray", "slurm"])
def test_a_rerun_after_kills_gives_the_same_rows_and_redoes_no_finished_shard(executor, tmp_path, needs):
    needs("bwrap", *["sbatch"] * (executor == "slurm"))
    if executor == "slurm" and os.geteuid():
        pytest.skip("Slurm's daemons need root")
    apart = "unshare --net --pid --fork --mount-proc --kill-child" + " --map-root-user" * bool(os.geteuid())
    command = [*apart.split() * (executor != "local"), sys.executable, Path(__file__).parents[1] / "clusters.py"]
    done = subprocess.run([*command, executor], cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]


def test_a_worker_without_a_sandbox_says_so_and_marks_no_row(cli, rows, tmp_path, monkeypatch, needs):
    needs("bwrap")
    start, flags = subprocess.Popen, ["--language=python", "--mode=verify", "--executor=local", "-o", "out"]

    def on_a_bare_node(command, **options):
        is_executor = any("sharding.executors" in str(part) for part in command)
        return start(command, **options | ({"env": os.environ | {"PATH": str(tmp_path)}} if is_executor else {}))

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", on_a_bare_node)
        done = cli("augment", rows, *flags)
    assert done.returncode == 1 and "verify has finished 0 of 1 shard(s).\nWorker 0 on " in done.stderr
    assert "bubblewrap" in done.stderr and not (tmp_path / "out").exists()
    assert cli("augment", rows, *flags).returncode == 0
    assert sagkit.load_data("out")["train"][:]["target_verdict"] == ["passed", "passed", "failed", "failed"]


@pytest.mark.gpu
@pytest.mark.slow
def test_workers_draft_and_retrieve_as_one_process_does(causal_run):
    steps = [sagkit.Rag(), sagkit.Sag(model=causal_run.path, candidates=2), sagkit.Review()]
    whole = sagkit.Pipeline(steps)(causal_run.data)
    spread = sagkit.Pipeline(steps)(causal_run.data, sagkit.Sharding(executor="local", workers=2, shard_rows=25))
    assert all(spread[split][:] == rows[:] for split, rows in whole.items())


def test_local_workers_take_the_visible_gpus_in_turn(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-7")
    assert (executors.local_gpus(None), executors.local_gpus(0)) == (["5", "GPU-7"], [""])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert executors.local_gpus(1) == ["0", "1"]
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert executors.local_gpus(None) == []
    with pytest.raises(SagkitError, match="has none"):
        executors.local_gpus(1)


def test_what_workers_cannot_do_is_refused(cli, rows, causal_run, monkeypatch):
    assert "--workers goes with --executor" in cli("augment", rows, "--mode=rag", "--workers=2", "-o", "out").stderr
    with pytest.raises(SagkitError, match="by its path or name"):
        sagkit.Pipeline([sagkit.Sag(model=causal_run.generator)])(causal_run.data, sagkit.Sharding(executor="local"))
    monkeypatch.setattr("sagkit.sharding.settings.find_spec", lambda name: name != "ray")
    assert '".[ray]"' in cli("augment", rows, "--mode=rag", "--executor=ray", "-o", "out").stderr
