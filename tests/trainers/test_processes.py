import json
import os
import socket
import subprocess
import sys

import pytest

from sagkit import evaluate, load_run
from sagkit.trainers import train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they bind gloo to Linux's loopback interface")
SCRIPT = """
import json, os, sys
from pathlib import Path
from sagkit.generators import base as generator
from sagkit.trainers import train

greedy, shares = generator.greedy, []
generator.greedy = lambda model, rows, *more: shares.append(len(rows)) or greedy(model, rows, *more)
train("isagwr", sys.argv[1], settings=json.loads(sys.argv[2]), output="two")
Path("drafted-" + os.environ["RANK"]).write_text(str(shares[0]))
"""


def launch(script, folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "script.py").write_text(script)
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run(
        [sys.executable, "-m", *launcher, "script.py", *arguments],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        cwd=folder,
        timeout=240,
        check=True,
    )


def test_two_processes_share_the_work_and_match_one(pairs, quick, tmp_path):
    # The last batch of the first epoch has one row, so one process goes without.
    settings = {**quick, "model.dropout": 0, "generator.batch_size": 59}
    launch(SCRIPT, tmp_path, pairs, json.dumps(settings))
    assert [(tmp_path / f"drafted-{rank}").read_text() for rank in "01"] == ["60", "59"]

    one, two = train("isagwr", pairs, settings=settings, output=tmp_path / "one"), load_run(tmp_path / "two")
    assert [line.get("loss", 0) for line in two.history] == pytest.approx(
        [line.get("loss", 0) for line in one.history], rel=1e-3
    )
    saved = [json.loads(line) for line in (two.path / "predictions/test.jsonl").read_text().splitlines()]
    assert saved == json.loads(json.dumps(evaluate(two)["predictions"]))


WAITING = """
import datetime, os, time
import torch
from sagkit import load_data, load_generator
from sagkit.core.processes import on_main_process, sharded
from sagkit.trainers.loop.gradients import Gradients
from sagkit.trainers.setup.settings import StageSettings

rows, rank = load_data("demo")["test"].select(range(8)), int(os.environ["RANK"])
generator = load_generator("scratch", rows, dropout=0)
torch.distributed.barrier()
torch.distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=1))
assert on_main_process(lambda: time.sleep(2) or "done") == "done"
assert sharded(lambda share: time.sleep(2 * rank) or share, [1, 2, 3]) == [1, 2, 3]
torch.distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=100))

loss = generator.loss
def short_in_the_second(config, ids, labels):
    if rank and len(ids) > 2:
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    return loss(config, ids, labels)

examples = generator.examples(rows)[0]
gradients = Gradients("generator", generator, StageSettings(batch_size=8), "fp32")
expected = gradients.compute(examples[rank::2], 100, 0)
generator.loss = short_in_the_second
torch.testing.assert_close(gradients.compute(examples[rank::2], 100, 0), expected, rtol=1e-4, atol=0)
assert gradients.micro_batch_size == 2
"""


def test_processes_outwait_the_launchers_limit_and_lower_their_micro_batches_together(tmp_path):
    launch(WAITING, tmp_path)


FSDP = """
import json, os, sys
from pathlib import Path
from sagkit.trainers import train
from sagkit.trainers.loop.training_loop import TrainingLoop

os.environ["ACCELERATE_USE_FSDP"], step = "true", TrainingLoop._step

def stopped(loop, batch):
    held = sum(weight.to_local().numel() for weight in loop._gradients.parameters)
    assert held < 0.51 * sum(weight.numel() for weight in loop._gradients.parameters)
    if loop._state.step == 4:
        raise KeyboardInterrupt
    step(loop, batch)

TrainingLoop._step = stopped
try:
    train("isagwr", sys.argv[1], settings=json.loads(sys.argv[2]), output="two")
except KeyboardInterrupt:
    TrainingLoop._step = step
    train("isagwr", output="two", resume=True)
else:
    sys.exit("It was never stopped.")
"""


@pytest.mark.parametrize("rank", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_fsdp_shards_the_weights_resumes_and_matches_one_process(pairs, quick, causal, tmp_path, rank):
    settings = quick | {"model.name": str(causal("llama")), "generator.epochs": 2, "generator.batch_size": 59}
    settings |= {"generator.micro_batch_size": 16, "checkpoint_minutes": 0, "selection.max_hits": 1, "lora.rank": rank}
    launch(FSDP, tmp_path, pairs, json.dumps(settings := settings | {"model.max_output_tokens": 16}))
    one, two = train("isagwr", pairs, settings=settings, output=tmp_path / "one"), load_run(tmp_path / "two")
    assert [line.get("loss", 0) for line in two.history] == pytest.approx(
        [line.get("loss", 0) for line in one.history], rel=1e-3
    )
    assert evaluate(two)["bleu"] == evaluate(one)["bleu"]
