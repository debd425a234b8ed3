import socket
import subprocess
import sys

import pytest
import torch
import trl
from datasets import Dataset, DatasetDict

import sagkit

HALF = "int half(int n) { return n / 2; }"


@pytest.fixture(autouse=True)
def sandbox(needs):
    needs("bwrap")


def test_only_a_verified_completion_is_rewarded(needs):
    needs("g++")
    sources = [HALF, "void skip(FILE* f) {}", "int next(int n) { return n + 1; }"]
    train, test = (Dataset.from_dict({"source": own, "target": [""] * len(own)}) for own in (sources, sources[2:]))
    reward = sagkit.Reward(sagkit.load_data(DatasetDict(train=train, test=test), language="cpp:python"))
    [row] = reward.dataset()
    assert "C++ code to Python" in row["prompt"][0]["content"] and row["prompt"][1]["content"].startswith(HALF)
    assert list(reward.dataset(template="Q: {prompt}\nA:")["prompt"]) == [f"Q: {HALF}\nA:"]
    replies = [
        "Sure:\n```python\ndef half(n):\n    return int(n / 2)\n```",
        "def half(n):\n    return n // 2",
        "import os\nos._exit(0)\ndef half(n): pass",
        "def half(n):\n    while True: pass",
        "",
    ]
    chats = [[{"role": "assistant", "content": reply}] for reply in replies]
    assert reward([row["prompt"]] * 5, chats, source=[HALF] * 5, trainer_state=None) == [1, 0, 0, 0, 0]
    assert reward([HALF, sources[1]], [replies[0], "def skip(f): pass"]) == [1, None]


def test_a_source_finds_its_tests_and_a_call_with_nothing_to_check_is_refused():
    row = {"source": "Write add.", "target": "", "tests": ["assert add(1, 2) == 3"]}
    reward = sagkit.Reward(sagkit.load_data(Dataset.from_list([row]), language="python"))
    replies = ["def add(a, b): return a + b", "from unittest.mock import ANY\ndef add(a, b): return ANY"]
    assert reward([row["source"]] * 2, replies) == [1, 0]
    with pytest.raises(sagkit.SagkitError, match="nothing to be checked by"):
        reward(["Write sub."], replies[:1], test_list=[row["tests"]])
    with pytest.raises(sagkit.SagkitError, match="1 prompts and 2 completions"):
        reward([row["source"]], replies)


@pytest.mark.parametrize("chat", [True, False])
def test_trl_learns_from_it(causal, tmp_path, chat):
    """The prefix opens a string, so that an untrained model's text is often a program. It must be of odd length."""
    row = {"source": "odd", "target": "", "code_prefix": "s = r'''", "code_suffix": " '''"}
    rows = Dataset.from_list([row | {"tests": ["assert len(s) % 2 and len(s) > 1"]}] * 2)
    reward = sagkit.Reward(sagkit.load_data(rows, language="python"))
    sagkit.load_generator(causal("llama")).save(tmp_path / "model")
    options = {"num_generations": 8, "max_completion_length": 6, "logging_steps": 1, "learning_rate": 1e-2}
    settings = trl.GRPOConfig(
        tmp_path / "trl", max_steps=3, use_cpu=True, bf16=False, report_to=[], save_strategy="no", **options
    )
    trainer = trl.GRPOTrainer(str(tmp_path / "model"), reward, settings, reward.dataset(chat=chat))
    before = [weights.clone() for weights in trainer.model.parameters()]
    trainer.train()
    means = [line["rewards/verified/mean"] for line in trainer.state.log_history if "reward" in line]
    assert len(means) == 3 and any(0 < mean < 1 for mean in means)
    assert not all(map(torch.equal, before, trainer.model.parameters()))


@pytest.mark.slow
def test_each_process_is_rewarded_for_its_own_completions(tmp_path):
    (tmp_path / "two.py").write_text(
        "import torch.distributed as group, datasets, sagkit\n"
        "group.init_process_group('gloo')\n"
        "row = {'source': 'x', 'target': '', 'tests': ['assert x == 1']}\n"
        "reward = sagkit.Reward(sagkit.load_data(datasets.Dataset.from_list([row]), language='python'))\n"
        "assert reward(['x'], [f'x = {group.get_rank()}'], tests=[row['tests']]) == [group.get_rank()]\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    assert subprocess.run([*launcher, "--nproc-per-node=2", tmp_path / "two.py"], timeout=300).returncode == 0
