"""Gradients from sagkit's forward pass, against those of transformers."""

import pytest
import torch
from checkpoints import slow
from datasets import Dataset

from sagkit import load_generator
from sagkit.engine import linear
from sagkit.engine.forward import dropout
from sagkit.models.adapters import Adapters, LoraSettings
from sagkit.models.device import get_device
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.trainers.loop.gradients import Gradients
from sagkit.trainers.setup.settings import StageSettings

pytestmark = pytest.mark.gpu
ROWS = [{"source": "add a and b " * (count % 4 + 1), "target": "a + b; " * (count % 3) + "b"} for count in range(7)]


def loaded(name, rate=0):
    generator = load_generator(name, Dataset.from_list(ROWS), dropout=rate)
    generator.model.train()
    return generator


def flat(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad])


def computed(trainable, examples, precision="fp32", seeds=(0, 0, 0), **settings):
    """The mean loss, the norm and the gradient. On a GPU the three passes are plain, captured and replayed."""
    gradients = Gradients("generator", trainable, StageSettings(**{"max_grad_norm": 1e9, **settings}), precision)
    labels = sum(len(example.labels) for example in examples)
    for seed in seeds:
        loss, norm = gradients.compute(examples, labels, seed)
    return loss / labels, norm, flat(trainable.model)


def distance(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("checkpoint", ["scratch", "codet5", "pegasus", *slow("flan", "bart", "marian")], indirect=True)
def test_gradients_are_those_of_transformers(checkpoint, either_layout, monkeypatch):
    monkeypatch.setattr(linear, "_LEAST_ONEDNN_WEIGHTS", 0)
    monkeypatch.setattr(linear, "_TRAINS_BY_MKL", False)
    generator = loaded(checkpoint)
    plain = generator.model(**{key: value.to(generator.model.device) for key, value in generator.collate(ROWS).items()})
    plain.loss.backward()
    expected_loss, expected, examples = plain.loss.item(), flat(generator.model), generator.examples(ROWS)[0]
    del plain
    for precision, settings, error in (
        ("fp32", {}, 1e-4),
        ("fp32", {"micro_batch_size": 3}, 1e-4),
        ("fp32", {"gradient_checkpointing": True}, 1e-4),
        ("bf16", {}, 0.15),
    ):
        loss, norm, gradient = computed(generator, examples, precision, **settings)
        assert (loss, norm) == pytest.approx((expected_loss, expected.norm().item()), rel=error)
        assert distance(gradient, expected) < error


@pytest.mark.parametrize("architecture", ["mbart", "llama"])
def test_the_gradients_of_adapters_are_those_of_peft(architecture, monkeypatch):
    monkeypatch.setattr(linear, "_LEAST_ONEDNN_WEIGHTS", 0)
    monkeypatch.setattr(linear, "_TRAINS_BY_MKL", False)
    generator = load_generator("scratch", Dataset.from_list(ROWS), dropout=0, architecture=architecture)
    Adapters(generator.model, LoraSettings(rank=4, alpha=12))
    torch.manual_seed(0)
    for name, weight in generator.model.train().named_parameters():
        if "lora_B" in name:  # They start at zero, which would leave the other halves with no gradient.
            torch.nn.init.normal_(weight, std=0.05)
    plain = generator.model(**{key: value.to(generator.model.device) for key, value in generator.collate(ROWS).items()})
    plain.loss.backward()
    expected_loss, expected = plain.loss.item(), flat(generator.model)
    del plain
    for settings in ({}, {"gradient_checkpointing": True}):
        loss, _, gradient = computed(generator, generator.examples(ROWS)[0], **settings)
        assert loss == pytest.approx(expected_loss, rel=1e-4) and distance(gradient, expected) < 1e-4


@pytest.mark.parametrize("checkpoint", ["scratch", "codet5", "marian", "pegasus"], indirect=True)
def test_the_reviewers_gradients_are_those_of_the_papers_equations(checkpoint, either_layout):
    """The answer takes a row at a time through transformers' encoder, and finds each token's place by its text."""
    generator = loaded(checkpoint)
    reviewer = TrainedReviewer(generator.model, generator.tokenizer)
    network, tokenizer = reviewer.model, reviewer.tokenizer
    rows = [("add", ["multiply", " +", " values", ";"], [1, 0, 0, 1]), ("add a and b", ["b"], [0])]
    losses = []
    for source, words, labels in rows:
        ids, places = tokenizer.pretrained(source)["input_ids"], []
        for count in range(1, len(words) + 1):
            draft = tokenizer.pretrained("".join(words[:count]), add_special_tokens=False)["input_ids"]
            places.append(len(ids) + len(draft) - 1)
        states = network.encoder(torch.tensor([[*ids, *draft, tokenizer.end]], device=get_device()))[0][0]
        right = network.verdict(network.projection(states[places]))[:, 0].sigmoid()
        losses += [-(chance if label else 1 - chance).log() for chance, label in zip(right, labels, strict=True)]
    torch.stack(losses).mean().backward()
    expected_loss, expected = torch.stack(losses).mean().item(), flat(network)
    del losses, right, states

    sources, drafts, labels = zip(*rows, strict=True)
    loss, _, gradient = computed(reviewer, reviewer.examples(sources, list(map("".join, drafts)), labels)[0])
    assert loss == pytest.approx(expected_loss, rel=1e-4) and distance(gradient, expected) < 1e-4


def test_a_layer_is_recomputed_with_the_attention_kernels_of_its_forward_pass(monkeypatch):
    monkeypatch.setattr("sagkit.engine.forward.is_cpu", lambda _: False)
    generator, attend, with_cudnn = loaded("scratch"), torch.nn.functional.scaled_dot_product_attention, []

    def noted(*arguments, **options):
        with_cudnn.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noted)
    computed(generator, generator.examples(ROWS)[0], seeds=[0], gradient_checkpointing=True)
    assert torch.backends.cuda.cudnn_sdp_enabled()
    assert with_cudnn == [False] * 12  # Six attentions, twice each.


@pytest.mark.parametrize("checkpoint", ["scratch", "codet5"], indirect=True)
def test_dropout_follows_the_seed_alone(checkpoint):
    generator = loaded(checkpoint, 0.3)
    examples = generator.examples(ROWS)[0]
    expected = computed(generator, examples, seeds=[5])[2]
    assert distance(computed(generator, examples, seeds=[1, 2, 5])[2], expected) < 1e-4
    assert distance(computed(generator, examples, seeds=[5], gradient_checkpointing=True)[2], expected) < 1e-4
    assert distance(computed(generator, examples, seeds=[5, 5, 6])[2], expected) > 0.1


@pytest.mark.parametrize("rate", [1e-9, 0.1, 0.5, 0.99])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    values = dropout(torch.ones(999, 1001), rate)
    assert (values == 0).float().mean().item() == pytest.approx(rate, abs=0.002)
    assert values.max().item() == pytest.approx(1 / (1 - rate))


def test_a_long_gradient_is_clipped():
    generator = loaded("scratch")
    _, norm, gradient = computed(generator, generator.examples(ROWS)[0], max_grad_norm=0.01)
    assert norm > 0.1 and gradient.norm().item() == pytest.approx(0.01, rel=1e-3)


def test_training_goes_on_without_graphs_if_a_capture_runs_out_of_memory(cuda, monkeypatch, capsys):
    generator = loaded("scratch")
    examples, loss = generator.examples(ROWS)[0], generator.loss
    expected = computed(generator, examples)[2]

    def greedy_in_a_graph(*arguments):
        if torch.cuda.is_current_stream_capturing():
            torch.empty(2**42, device="cuda")
        return loss(*arguments)

    monkeypatch.setattr(generator, "loss", greedy_in_a_graph)
    assert distance(computed(generator, examples)[2], expected) < 1e-4
    assert "without them" in capsys.readouterr().err


@pytest.mark.skipif(get_device().type != "cpu", reason="a GPU tries its largest batch instead")
def test_a_decoder_only_batch_is_split_to_fit_a_cpu_with_the_same_gradient(causal, monkeypatch):
    generator = loaded(causal("llama"))
    examples = generator.examples(ROWS)[0]
    loss, _, whole = computed(generator, examples, seeds=[0])
    config, passes, tensors = generator.model.config, [], generator.tensors
    monkeypatch.setattr(generator, "tensors", lambda rows: passes.append(len(rows)) or tensors(rows))
    monkeypatch.setattr(
        "sagkit.trainers.loop.gradients._BYTES_A_STATE", 1 / config.hidden_size / config.num_hidden_layers
    )
    budget = 2 * max(len(example.inputs) + len(example.labels) for example in examples) + 1
    monkeypatch.setattr("sagkit.trainers.loop.gradients._CPU_ACTIVATION_BYTES", budget)
    split_loss, _, split = computed(generator, examples, seeds=[0])
    assert (passes[0], sum(passes)) == (2, len(ROWS))
    assert split_loss == pytest.approx(loss) and distance(split, whole) < 1e-5
