import json
import os
import socket
import subprocess
import sys

import pytest

from sagkit import evaluate, load_run
from sagkit.trainers import train

SCRIPT = """
import json, os, sys
from pathlib import Path
from sagkit.models import generator
from sagkit.trainers import train

greedy, shares = generator.greedy, []
generator.greedy = lambda model, rows, *more: shares.append(len(rows)) or greedy(model, rows, *more)
train("isagwr", sys.argv[1], settings=json.loads(sys.argv[2]), output="two")
Path("drafted-" + os.environ["RANK"]).write_text(str(shares[0]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it binds gloo to Linux's loopback interface")
def test_two_processes_share_the_work_and_match_one(pairs, quick, tmp_path):
    # The last batch of the first epoch has one row, so one process goes without.
    settings = {**quick, "model.dropout": 0, "generator.batch_size": 59}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run(
        [sys.executable, "-m", *launcher, script, pairs, json.dumps(settings)],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        cwd=tmp_path,
        timeout=240,
        check=True,
    )
    assert [(tmp_path / f"drafted-{rank}").read_text() for rank in "01"] == ["60", "59"]

    one, two = train("isagwr", pairs, settings=settings, output=tmp_path / "one"), load_run(tmp_path / "two")
    assert [line.get("loss", 0) for line in two.history] == pytest.approx(
        [line.get("loss", 0) for line in one.history], rel=1e-3
    )
    saved = [json.loads(line) for line in (two.path / "predictions/test.jsonl").read_text().splitlines()]
    assert saved == json.loads(json.dumps(evaluate(two)["predictions"]))
