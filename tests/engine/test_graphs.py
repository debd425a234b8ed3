"""A CUDA graph cannot hold a step that reads a result or mixes devices. Nor can the meta device, which needs no GPU."""

import copy
from functools import partial

import pytest
import torch
from datasets import Dataset

from sagkit import load_generator
from sagkit.engine.cuda_graphs import uses_cuda_graphs
from sagkit.engine.forward import ForwardConfig
from sagkit.engine.greedy import _Batch
from sagkit.engine.linear import frozen
from sagkit.engine.networks import Seq2SeqNetwork
from sagkit.reviewers.mask_reviewer import TrainedReviewer

ROWS = [{"source": "add a and b", "target": "a + b"}, {"source": "b", "target": "sort(a, b) + a"}]


@pytest.mark.parametrize("checkpoint", ["scratch", "codet5", "marian"], indirect=True)
def test_a_step_never_waits_for_its_device(checkpoint):
    generator = load_generator(checkpoint, Dataset.from_list(ROWS), max_input_tokens=32, max_output_tokens=16)
    reviewer = TrainedReviewer(copy.deepcopy(generator.model), generator.tokenizer)
    lessons = {generator: generator.examples(ROWS)[0], reviewer: reviewer.examples(["a"], ["a + b"], [[1, 0, 1]])[0]}
    for trainable, examples in lessons.items():
        tensors = [tensor.to("meta") for tensor in trainable.tensors(examples)]
        trainable.model.to("meta")
        trainable.loss(ForwardConfig(torch.float32, training=True), *tensors).backward()
        assert {
            parameter.grad.device.type for parameter in trainable.model.parameters() if parameter.grad is not None
        } == {"meta"}

    with torch.no_grad():
        network = Seq2SeqNetwork(generator.model, partial(frozen, torch.bfloat16))
        batch = _Batch(generator.model, network, ForwardConfig(torch.bfloat16), [[5, 6, 7], [5]], [[6], []])
        batch._grow()
        held = {name: id(value) for name, value in vars(batch).items()}
        batch.step()
    assert {name: id(value) for name, value in vars(batch).items()} == held


def test_graphs_are_used_on_cuda_unless_turned_off(monkeypatch):
    monkeypatch.delenv("SAGKIT_CUDA_GRAPHS", raising=False)
    assert [uses_cuda_graphs(torch.device(name)) for name in ("cuda", "cpu")] == [True, False]
    monkeypatch.setenv("SAGKIT_CUDA_GRAPHS", "0")
    assert not uses_cuda_graphs(torch.device("cuda"))
