"""Training on a device that is short of memory."""

import contextlib
import copy
import types
from pathlib import Path

import pytest
import torch
import transformers
from interruptions import before_each_step, interrupted_at_step
from simulated_card import FULL, Card

from sagkit import SagkitError
from sagkit.generators.encoder_decoder import EncoderDecoder
from sagkit.models.batches import Example
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.trainers import train
from sagkit.trainers.loop.training_loop import TrainingLoop
from sagkit.trainers.setup.recipe import read_recipe, shipped_recipes
from sagkit.trainers.setup.settings import RunSettings

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture
def room(monkeypatch):
    """The generator's loss runs out of memory past the rows that `room.at(step)` allows."""
    loss, state = EncoderDecoder.loss, types.SimpleNamespace(at=lambda _: 99, step=1)

    def count(*_):
        state.step += 1

    def limited(generator, config, ids, labels):
        if len(ids) / (2 if config.gradient_checkpointing else 1) > state.at(state.step):
            raise torch.OutOfMemoryError(FULL)
        return loss(generator, config, ids, labels)

    monkeypatch.setattr(EncoderDecoder, "loss", limited)
    with before_each_step(count):
        yield state


@pytest.fixture
def trained_in(tmp_path):
    """Fine-tunes a tiny model for two epochs of three steps."""

    def run(name, **more):
        settings = {"model.dropout": 0.1, "precision": "fp32", "generator": {"epochs": 2, "batch_size": 8, **more}}
        data, model = FORMATS / "dataset-1", FORMATS / "run-1"
        return train("seq2seq", data, model=model, settings=settings, output=tmp_path / name, resume=True)

    return run


def weights(run):
    return (run.path / "generator/model.safetensors").read_bytes()


def test_a_batch_that_does_not_fit_is_split_as_if_that_had_been_asked(room, trained_in):
    asked = trained_in("asked", micro_batch_size=2)
    room.at = lambda _: 3
    split = trained_in("split")
    assert weights(split) == weights(asked)
    assert [line["micro_batch_size"] for line in split.history] == [2, 2]


@pytest.mark.slow
def test_a_resume_on_a_larger_device_repeats_the_sizes_from_their_steps(room, trained_in):
    room.at = lambda step: 4 if step < 5 else 2
    whole = trained_in("whole")
    assert [line["micro_batch_size"] for line in whole.history] == [4, 2]
    room.step = 1
    with interrupted_at_step(6):
        trained_in("stopped")
    room.at = lambda _: 99
    assert weights(trained_in("stopped")) == weights(whole) != weights(trained_in("roomy"))


def test_a_single_row_is_recomputed_and_past_that_the_run_resumes(room, trained_in, capsys):
    whole = trained_in("whole", micro_batch_size=1, steps=3)
    room.step, room.at = 1, lambda step: 0.5 if step < 3 else 0
    with pytest.raises(SagkitError, match=r"ran out of memory on a single row.*--resume"):
        trained_in("run", steps=3)
    assert "trains with gradient checkpointing" in capsys.readouterr().err
    room.at = lambda _: 99
    assert weights(trained_in("run", steps=3)) == weights(whole)


def test_running_out_of_memory_outside_a_pass_names_the_command_that_resumes(trained_in, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError(FULL)

    with monkeypatch.context() as patch, pytest.raises(SagkitError, match=r"Memory ran out.*seq2seq -o .* --resume"):
        patch.setattr(torch.optim.AdamW, "step", full)
        trained_in("run", steps=2)
    assert weights(trained_in("run", steps=2)) == weights(trained_in("whole", steps=2))


def paper_settings():
    """One recipe of each shape."""
    recipes = {name: RunSettings.checked(read_recipe(name).values) for name in sorted(shipped_recipes())}
    return {
        (recipe.model, recipe.generator.micro_batch_size, recipe.reviewer.micro_batch_size): pytest.param(
            recipe, id=name
        )
        for name, recipe in recipes.items()
        if name.startswith("paper")
    }.values()


@pytest.mark.slow
@pytest.mark.parametrize("settings", list(paper_settings()))
def test_the_papers_recipes_start_on_a_card_of_16_gb(settings, monkeypatch, tmp_path):
    """The worst case: CodeT5+ 220M's shape in fp32, rows at both length limits, and attention that is not fused."""
    for module in ("generators.base", "reviewers.mask_reviewer"):
        monkeypatch.setattr(f"sagkit.{module}.get_device", lambda: torch.device("meta"))
    monkeypatch.setattr("sagkit.generators.encoder_decoder.verify_fast_path", lambda *_: None)
    monkeypatch.setattr("sagkit.trainers.loop.gradients.autocast", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(torch, "get_device_module", lambda _: types.SimpleNamespace(manual_seed=int))
    config = transformers.T5Config(vocab_size=32100, d_model=768, d_ff=3072, num_layers=12, num_heads=12)
    inputs, outputs = [1] * settings.model.max_input_tokens, [1] * 1024
    config.decoder_start_token_id, config.sagkit = 0, {"max_input_tokens": len(inputs), "max_output_tokens": 1024}
    # The driver and the allocator's gaps take some of a card.
    with Card(13 * 2**30) as card:
        with torch.device("meta"):
            generator = EncoderDecoder(transformers.T5ForConditionalGeneration(config), types.SimpleNamespace(pad=0))
        assert 220e6 < generator.model.num_parameters() <= card.used / 4
        for name, example in (("generator", Example(inputs, outputs)), ("reviewer", Example(inputs, outputs, outputs))):
            trainable = (
                generator
                if name == "generator"
                else TrainedReviewer(copy.deepcopy(generator.model), generator.tokenizer)
            )
            loop = TrainingLoop(name, trainable, settings, [1], tmp_path, {})
            loop._probe_largest_batch([example])
            assert (tmp_path / f"{name}-micro-batches.jsonl").exists()
            loop._gradients.release()
            del loop
