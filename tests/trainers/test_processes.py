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
from sagkit.models import generator
from sagkit.trainers import train

greedy, shares = generator.greedy, []
generator.greedy = lambda model, rows, *more: shares.append(len(rows)) or greedy(model, rows, *more)
train("isagwr", sys.argv[1], settings=json.loads(sys.argv[2]), output="two")
print(shares[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it binds gloo to Linux's loopback interface")
def test_two_processes_share_the_work_and_match_one(pairs, quick, tmp_path):
    # The last batch of the first epoch has one row, so one process goes without.
    settings = {**quick, "model.dropout": 0, "generator.batch_size": 59}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "2"}
    shared |= {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, pairs, json.dumps(settings)],
            env={**os.environ, **shared, "RANK": rank, "LOCAL_RANK": rank},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        shares = [process.communicate(timeout=240)[0].split()[-1:] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert shares == [[b"60"], [b"59"]]

    one, two = train("isagwr", pairs, settings=settings, output=tmp_path / "one"), load_run(tmp_path / "two")
    assert [line.get("loss", 0) for line in two.history] == pytest.approx(
        [line.get("loss", 0) for line in one.history], rel=1e-3
    )
    saved = [json.loads(line) for line in (two.path / "predictions/test.jsonl").read_text().splitlines()]
    assert saved == json.loads(json.dumps(evaluate(two)["predictions"]))
