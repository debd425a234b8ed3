"""Training in bf16, with LoRA, and with experiment trackers."""

import sys
import types

import pytest
import torch
from interruptions import interrupted_at_write
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForSeq2SeqLM

from sagkit import SagkitError, evaluate, load_generator, load_run
from sagkit.models.adapters import Adapters, LoraSettings
from sagkit.trainers import train
from sagkit.trainers.setup.recipe import read_recipe, shipped_recipes
from sagkit.trainers.setup.settings import RunSettings


def stopped_at_epoch(epoch, method, data, **options):
    """Stops before that epoch's line of the history. A method that retrieves has a line before the first epoch's."""
    with interrupted_at_write("history.jsonl", epoch + (method != "seq2seq")):
        train(method, data, **options)


@pytest.mark.slow
@pytest.mark.gpu
def test_isagwr_learns_in_bf16_across_a_stop_and_reloads_to_its_score(pairs, quick, tmp_path):
    settings = quick | {"precision": "bf16", "model.dropout": 0, "generator.epochs": 8, "generator.learning_rate": 2e-3}
    for stage in ("generator", "reviewer"):
        settings |= {f"{stage}.micro_batch_size": 8, f"{stage}.gradient_checkpointing": True}
    stopped_at_epoch(3, "isagwr", pairs, settings=settings, output=tmp_path / "run")
    scores = train("isagwr", output=tmp_path / "run", resume=True).manifest["scores"]["test"]
    assert scores["exact_match"] > 70
    assert evaluate(load_run(tmp_path / "run"))["bleu"] == scores["bleu"]


@pytest.mark.gpu
@pytest.mark.parametrize("checkpoint", ["scratch", "codet5", "marian"], indirect=True)
def test_lora_drafts_the_same_before_and_after_it_is_merged(checkpoint, trained):
    rows = trained.data["test"]
    generator = load_generator(checkpoint, rows, max_output_tokens=8)
    names, untouched = list(generator.model.state_dict()), generator.generate(rows)
    torch.manual_seed(0)
    adapters = Adapters(generator.model, LoraSettings(rank=2))
    for name, parameter in generator.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter)
    adapted = generator.generate(rows)
    adapters.merge()
    assert untouched != adapted == generator.generate(rows)
    assert sorted(generator.model.state_dict()) == sorted(names)


@pytest.mark.slow
@pytest.mark.gpu
def test_a_lora_run_resumes_and_exports_a_plain_model(trained, few_pairs, brief, tmp_path):
    settings = brief | {"model.name": str(trained.path), "lora.rank": 2, "lora.dropout": 0.1, "generator.epochs": 2}
    whole = train("isagwr", few_pairs, settings=settings, output=tmp_path / "whole")
    stopped_at_epoch(2, "isagwr", few_pairs, settings=settings, output=tmp_path / "run")
    run = train("isagwr", output=tmp_path / "run", resume=True)
    before, after, expected = (load_file(own.path / "generator/model.safetensors") for own in (trained, run, whole))
    error = 0 if run.manifest["environment"]["device"] == "cpu" else 1e-3
    torch.testing.assert_close(after, expected, rtol=0, atol=error)
    assert after.keys() == before.keys()
    for name, change in ((name, after[name] - before[name]) for name in after):
        if name.endswith(("proj.weight", "fc1.weight")):
            assert torch.linalg.matrix_rank(change, atol=1e-6) in (1, 2)
        elif "norm" in name:
            assert not change.any()
    assert AutoModelForSeq2SeqLM.from_pretrained(run.path / "generator").num_parameters() == run.manifest["parameters"]
    reviewer = load_file(run.path / "reviewer/model.safetensors")
    assert not torch.equal(reviewer["encoder.layer_norm.weight"], after["model.encoder.layer_norm.weight"])


def test_tensorboard_gets_the_history(few_pairs, brief, tmp_path):
    run = train("isagwr", few_pairs, settings=brief | {"trackers": "tensorboard"}, output=tmp_path / "run")
    events = EventAccumulator(str(run.path / "logs/tensorboard")).Reload()
    before = 0
    for stage in ("generator", "reviewer"):
        lines, logged = [line for line in run.history if line["stage"] == stage], events.Scalars(f"{stage}/loss")
        assert [event.step for event in logged] == [before + line["step"] for line in lines]
        assert [event.value for event in logged] == pytest.approx([line["loss"] for line in lines])
        before = lines[-1]["step"]
    assert events.Scalars("test/bleu")[0].value == pytest.approx(run.manifest["scores"]["test"]["bleu"])


@pytest.mark.slow
def test_a_resumed_run_goes_on_in_the_same_wandb_run(few_pairs, brief, tmp_path, monkeypatch):
    ids, steps = [], []
    own = types.SimpleNamespace(log=lambda _, step: steps.append(step), finish=lambda: steps.append(None))
    wandb = types.ModuleType("wandb")
    wandb.__spec__, wandb.config = pytest.__spec__, types.SimpleNamespace(update=lambda *_, **__: None)
    wandb.init = lambda **options: ids.append(options["id"]) or own
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    stopped_at_epoch(2, "seq2seq", few_pairs, settings=brief | {"trackers": ["wandb"]}, output=tmp_path / "run")
    run = train("seq2seq", output=tmp_path / "run", resume=True)
    assert ids == [ids[0]] * 2
    assert steps.pop() is None and steps == sorted(steps) and steps[-1] == run.manifest["planned_steps"]


def test_a_missing_tracker_is_named_before_any_work(pairs, quick, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(SagkitError, match="pip install wandb"):
        train("seq2seq", pairs, settings=quick | {"trackers": "tensorboard, wandb"}, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", [name for name in sorted(shipped_recipes()) if name.startswith("paper-")])
def test_the_papers_recipes_have_its_settings(name):
    settings = RunSettings.checked(read_recipe(name).values)
    stages = [(stage.batch_size, stage.learning_rate) for stage in (settings.generator, settings.reviewer)]
    assert (settings.model.name, settings.queue.size, stages) == (
        "Salesforce/codet5p-220m",
        3,
        [(16, 5e-5), (16, 2e-5)],
    )
    assert settings.reviewer.epochs == 20
