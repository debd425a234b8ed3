"""The check of sagkit's forward pass against transformers' own, and the fallback when they differ."""

import copy
import json
import shutil

import pytest
import torch
from datasets import Dataset
from transformers import modeling_utils
from transformers.models.bart.modeling_bart import BartDecoderLayer
from transformers.models.mbart.modeling_mbart import MBartEncoderLayer
from transformers.models.t5.modeling_t5 import T5LayerFF

from sagkit import SagkitError, load_generator, load_run
from sagkit.engine import linear
from sagkit.engine.forward import ForwardConfig
from sagkit.generators.decoder_only import DecoderOnly
from sagkit.models.adapters import Adapters, LoraSettings
from sagkit.reviewers.mask_reviewer import TrainedReviewer

pytestmark = pytest.mark.gpu
ROWS = [{"source": "add a and b", "target": "a + b"}, {"source": "sort", "target": "sorted(the list)"}]


def loaded(name):
    return load_generator(name, Dataset.from_list(ROWS), dropout=0, max_output_tokens=24)


def change(layer, monkeypatch):
    """As a later release of transformers might."""
    forward = layer.forward
    monkeypatch.setattr(layer, "forward", lambda *arguments, **options: forward(*arguments, **options).roll(1, -1))


@pytest.mark.parametrize("checkpoint", ["scratch", "codet5", "flan", "bart", "marian"], indirect=True)
def test_a_known_family_passes_the_check_in_silence_and_no_random_number_is_drawn(checkpoint, capsys):
    state = torch.get_rng_state()
    assert loaded(checkpoint).has_fast_path
    assert "forward pass" not in capsys.readouterr().err and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("has_adapters", [False, True])
def test_weights_in_bf16_pass_the_check_where_their_products_go_to_onednn(causal, has_adapters, monkeypatch, capsys):
    monkeypatch.setattr(linear, "_LEAST_ONEDNN_WEIGHTS", 0)
    monkeypatch.setattr(linear, "_TRAINS_BY_MKL", False)
    generator = loaded(causal("llama"))
    model = generator.model.bfloat16()
    if has_adapters:
        Adapters(model, LoraSettings(rank=4))
    assert DecoderOnly(model, generator.tokenizer).has_fast_path and "forward pass" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("checkpoint", "layer"), [("codet5", T5LayerFF), ("bart", BartDecoderLayer)], indirect=["checkpoint"]
)
def test_a_model_that_computes_something_else_runs_its_own_pass(checkpoint, layer, monkeypatch, capsys):
    change(layer, monkeypatch)
    generator = loaded(checkpoint)
    assert "differs from transformers'" in capsys.readouterr().err
    assert (
        not generator.has_fast_path
        and not TrainedReviewer(copy.deepcopy(generator.model), generator.tokenizer).has_fast_path
    )
    batch = {key: value.to(generator.model.device) for key, value in generator.collate(ROWS).items()}
    tensors = [tensor.to(generator.model.device) for tensor in generator.tensors(generator.examples(ROWS)[0])]
    loss = generator.loss(ForwardConfig(torch.float32), *tensors) / (batch["labels"] >= 0).sum()
    assert loss.item() == pytest.approx(generator.model(**batch).loss.item(), rel=1e-5)


def test_a_model_whose_parts_are_not_found_runs_its_own_pass(codet5, monkeypatch, capsys):
    monkeypatch.setattr("sagkit.engine.families._t5_norm", lambda norm: norm.renamed)
    assert len(loaded(codet5).generate(ROWS)) == 2
    assert "forward pass fails on this model" in capsys.readouterr().err


def test_a_runs_reviewer_and_retriever_are_checked_too(trained, retriever, monkeypatch, capsys):
    change(MBartEncoderLayer, monkeypatch)
    assert not TrainedReviewer.open(trained.path / "reviewer", pytest.fail).has_fast_path
    capsys.readouterr()
    load_run(retriever.path).generate("add a and b")
    assert "differs from transformers'" in capsys.readouterr().err


def test_the_switch_gives_the_same_answers_without_sagkits_pass(trained, monkeypatch):
    sources = list(trained.data["test"]["source"])
    expected = trained.generate(sources, rounds=1)
    monkeypatch.setenv("SAGKIT_FAST_PATH", "0")
    monkeypatch.delattr("sagkit.engine.forward._run_stack")
    assert load_run(trained.path).generate(sources, rounds=1) == expected


def edited(checkpoint, folder, **settings):
    config = shutil.copytree(checkpoint, folder) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return folder


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_loading_asks_for_no_kernel_whatever_the_checkpoint_says(bart, trained, tmp_path, monkeypatch, key):
    asked = []
    for name in ("kernelize", "lazy_import_flash_attention"):
        monkeypatch.setattr(modeling_utils, name, lambda *_, name=name, **__: asked.append(name))
    kernel = {key: "kernels-community/flash-attn2"}
    generator = loaded(edited(bart, tmp_path / "model", **kernel))
    generator.model.train()
    TrainedReviewer.open(edited(trained.path / "reviewer", tmp_path / "reviewer", **kernel), pytest.fail)
    assert asked == [] and not generator.model.use_kernels


def test_a_quantized_checkpoint_is_refused_since_its_layers_are_kernels_from_the_hub(bart, tmp_path):
    with pytest.raises(SagkitError, match="it is quantized"):
        loaded(edited(bart, tmp_path / "model", quantization_config={"quant_method": "eetq"}))
