"""Kill a worker and then the command in mid-run, on a real executor: `python clusters.py EXECUTOR`.

It works in the present folder. For Ray and Slurm it first starts a cluster, and must run in network and process
namespaces of its own, so that the cluster reaches only loopback and ends with it.
"""

import fcntl
import json
import os
import re
import secrets
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from loopback import chat_server

import sagkit

ROWS, HELD = 12, 4
OUTPUT = "it's $(out) %j"
# The paths of its sockets must be short.
RAY_FOLDER = TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096 State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES
"""


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def start_loopback():
    """Slurm resolves no address on a machine that has only 127.0.0.1, so loopback gets a second one."""
    set_flags, set_address, up = 0x8914, 0x8916, 0x1
    second = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("127.0.0.2"))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))
        fcntl.ioctl(any_socket, set_address, second)


def start_ray():
    """Two nodes with one core each, so that two workers must use both."""
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": "127.0.0.2:6379", "RAY_TMPDIR": RAY_FOLDER.name}
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    start = [Path(sys.executable).with_name("ray"), "start", "--num-cpus=1", "--object-store-memory=100000000"]
    subprocess.run([*start, "--head", "--node-ip-address=127.0.0.2", "--include-dashboard=false"], check=True)
    subprocess.run([*start, "--address=127.0.0.2:6379", "--node-ip-address=127.0.0.3"], check=True)


def start_slurm():
    (folder := Path("slurm").absolute()).mkdir()
    (folder / "slurm.conf").write_text(SLURM.format(host=socket.gethostname().partition(".")[0], folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    for daemon in ("slurmctld", "slurmd"):
        subprocess.Popen([f"/usr/sbin/{daemon}", "-D"])
    wait_for(lambda: b"idle" in subprocess.run(["sinfo"], capture_output=True).stdout)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def holder():
    """The worker that has the held row, by the newest log."""
    logs = sorted(Path().glob("*.sagkit-shards/*/worker-*.log"), key=lambda log: log.stat().st_mtime)
    found = re.findall(rf"from row {HELD + 1}, in process (\d+)", "".join(log.read_text() for log in logs))
    return psutil.Process(int(found[-1]))


def kill_and_rerun(executor):
    rows = [{"id": f"r{n}", "source": f"return {n}", "tests": [f"assert f() == {n - n % 2}"]} for n in range(ROWS)]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    asked, arrived, released = Counter(), threading.Semaphore(0), threading.Event()

    def reply(body):
        asked[source := body["messages"][-1]["content"]] += 1
        if source == f"return {HELD}" and not released.is_set():
            arrived.release()
            released.wait()
        return f"```python\ndef f():\n    {source}\n```"

    with chat_server(reply) as httpd:
        command = [sys.executable, "-m", "sagkit", "augment", "rows.jsonl", "--language=python", "--mode=sag"]
        command += [f"--server={httpd.url}", "--budget=1", "--mode=verify"]
        spread = [*command, f"--executor={executor}", "--shard-rows=2", "--worker-memory=1", "-o", OUTPUT]

        def started(workers):
            process = subprocess.Popen([*spread, f"--workers={workers}"], stderr=subprocess.PIPE, text=True)
            wait_for(lambda: arrived.acquire(blocking=False) or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            return process

        first = started(2)
        wait_for(lambda: len(asked) == ROWS)  # Only a second worker can get this far.
        holder().kill()
        messages = first.communicate()[1]
        assert first.returncode == 1 and "sag has finished 5 of 6 shard(s)" in messages, messages
        assert "was killed by signal 9" in messages and not Path(OUTPUT).exists(), messages

        second, worker = started(1), holder()
        second.kill()
        assert "reuses 5 of 6 shard(s)" in second.communicate()[1]
        wait_for(lambda: is_gone(worker))

        released.set()
        subprocess.run([*spread, "--workers=2"], check=True)
        assert asked == {f"return {n}": 3 if n == HELD else 1 for n in range(ROWS)}, asked
        subprocess.run([*command, "-o", "whole"], check=True)
    result = sagkit.load_data(OUTPUT)["train"]
    assert result[:] == sagkit.load_data("whole")["train"][:]
    assert result[:]["draft_verdict"] == ["passed", "failed"] * (ROWS // 2)
    assert not list(Path().glob("*.sagkit-shards"))


if __name__ == "__main__":
    if start := {"ray": start_ray, "slurm": start_slurm}.get(sys.argv[1]):
        start_loopback()
        start()
    kill_and_rerun(sys.argv[1])
