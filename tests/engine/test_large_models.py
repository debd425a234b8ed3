"""What takes little memory or time in a tiny model, and too much in a large one."""

import types

import pytest
import torch
import transformers

from sagkit import load_generator
from sagkit.engine import greedy, networks, sampling
from sagkit.engine.forward import ForwardConfig
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.trainers.loop.gradients import Gradients
from sagkit.trainers.setup.settings import StageSettings

ROWS = [{"source": "add a and b " * 12, "target": "r = a + b"}, {"source": "b", "target": "sort(a, b) + a"}]


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_logits_are_made_for_the_answers_alone_and_in_parts(causal, family, either_layout, monkeypatch):
    generator, counts = load_generator(causal(family)), []
    model, examples = generator.model, generator.examples(ROWS)[0]
    model.lm_head.register_forward_hook(lambda _, __, logits: counts.append(logits.shape[-2]))
    tensors = [tensor.to(model.device) for tensor in generator.tensors(examples)]
    whole = generator.loss(ForwardConfig(torch.float32), *tensors)
    assert counts == [16] and sum(len(example.labels) for example in examples) <= 16 < tensors[0].shape[1]
    monkeypatch.setattr("sagkit.generators.base._LOGITS_AT_ONCE", 6 * model.config.vocab_size)
    parts = generator.loss(ForwardConfig(torch.float32), *tensors)
    assert counts[1:] == ([6, 6, 4] if generator.has_fast_path else [16])
    torch.testing.assert_close(
        *((loss, torch.autograd.grad(loss, model.parameters())) for loss in (whole, parts)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.gpu
def test_top_p_sorts_the_vocabulary_only_where_the_nucleus_is_wide(monkeypatch):
    logits, sorted_shapes, topk = torch.zeros(10, 500), [], torch.Tensor.topk
    logits[range(9), range(9)] = 20
    monkeypatch.setattr(sampling, "_LOGITS_AT_ONCE", 4 * 500)
    monkeypatch.setattr(
        torch.Tensor, "topk", lambda rows, size: sorted_shapes.append((len(rows), size)) or topk(rows, size)
    )
    tokens = sampling.Sampler(1, 0.9, [0]).choose(logits, torch.full((10,), 0.5))
    assert tokens.tolist()[:9] == list(range(9)) and sorted_shapes == [(4, 128), (4, 128), (2, 128), (1, 500)]


def test_the_kv_budget_counts_a_heads_own_width():
    """Qwen3-0.6B's cache takes 112 KiB a token in bf16: its heads are 128 wide, and not 1,024 / 16."""
    config = transformers.Qwen3Config(hidden_size=1024, num_attention_heads=16, num_key_value_heads=8, head_dim=128)
    model, network = (
        types.SimpleNamespace(config=config, device=torch.device("cpu")),
        types.SimpleNamespace(layers=range(28)),
    )
    assert greedy.cache_budget(model, network, torch.bfloat16) == 2 * 2**30 // (112 * 2**10)


@pytest.mark.gpu
@pytest.mark.parametrize("checkpoint", ["codet5", "qwen3"])
def test_drafting_needs_no_copy_of_the_weights(checkpoint, codet5, causal, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    def drafts():
        return load_generator(codet5 if checkpoint == "codet5" else causal(checkpoint), max_output_tokens=8).generate(
            ROWS
        )

    expected = drafts()
    monkeypatch.setattr(networks, "frozen", full)
    assert drafts() == expected
    monkeypatch.setattr(networks, "frozen", lambda *_: pytest.fail("it copied the weights with no room to spare"))
    monkeypatch.setattr(networks, "spare_memory", lambda _: 1000)
    assert drafts() == expected


@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_no_pass_may_take_cudnns_attention(causal, family, monkeypatch):
    for module in ("causal", "greedy", "prefill"):
        monkeypatch.setattr(f"sagkit.engine.{module}.is_cpu", lambda _: False)
    attend, with_cudnn = torch.nn.functional.scaled_dot_product_attention, []

    def noted(*arguments, **options):
        with_cudnn.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noted)
    generator = load_generator(causal(family), max_output_tokens=8)
    generator.generate(ROWS)
    reviewer = TrainedReviewer(generator.model, generator.tokenizer)
    lessons = {generator: generator.examples(ROWS)[0], reviewer: reviewer.examples(["a"], ["b"], [[1]])[0]}
    for trainable, examples in lessons.items():
        trainable.model.train()
        Gradients("generator", trainable, StageSettings(gradient_checkpointing=True), "fp32").compute(examples, 1, 0)
    assert len(with_cudnn) > 8 and not any(with_cudnn) and torch.backends.cuda.cudnn_sdp_enabled()
