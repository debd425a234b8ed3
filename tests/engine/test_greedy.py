"""Speculative greedy decoding, against transformers' `generate`."""

import string
from functools import partial
from pathlib import Path

import pytest
import torch
from checkpoints import slow
from datasets import Dataset

from sagkit import SagkitError, load_generator
from sagkit.engine import greedy
from sagkit.engine.speculation import lookup_text, speculate

ROWS = [
    {"source": f"{string.ascii_lowercase[count]} " * (count * 5 % 12 + 1), "target": "b c d e "[: count % 8] * count}
    for count in range(1, 15)
]


@pytest.fixture(scope="module")
def learned(built_once):
    """Gives a checkpoint's generator after a little training, which makes the output depend on the input."""

    def build(checkpoint, folder):
        generator = load_generator(checkpoint, Dataset.from_list(ROWS), max_output_tokens=24, dropout=0)
        batch = {key: tensor.to(generator.model.device) for key, tensor in generator.collate(ROWS).items()}
        optimizer = torch.optim.Adam(generator.model.parameters(), 3e-3, fused=True)
        for _ in range(100 if generator.model.config.model_type != "marian" else 300):
            generator.model(**batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        generator.save(folder)

    return lambda checkpoint: load_generator(built_once(f"learned-{Path(checkpoint).name}", partial(build, checkpoint)))


def plain_generate(generator, rows):
    outputs = []
    for joined in generator.inputs(rows):
        ids = torch.tensor([joined.ids], device=generator.model.device)
        outputs.append(generator.model.eval().generate(ids, attention_mask=torch.ones_like(ids))[0, 1:].tolist())
    assert len(set(map(len, outputs))) > 2, "rows must end at different steps for any to be retired"
    return outputs


def drafted(generator, rows, hints=None):
    inputs = [joined.ids for joined in generator.inputs(rows)]
    return greedy.greedy(generator.model, inputs, hints or [[]] * len(rows), torch.float32)


@pytest.mark.gpu
@pytest.mark.parametrize("checkpoint", ["scratch", *slow("codet5", "flan", "bart", "marian")], indirect=True)
def test_drafting_gives_the_outputs_of_generate_whatever_the_hints(learned, checkpoint, either_layout, monkeypatch):
    generator = learned(checkpoint)
    expected = plain_generate(generator, ROWS)
    monkeypatch.setattr(greedy, "_GPU_LEAST_ROWS", 1)
    monkeypatch.setattr(greedy, "_FIRST_KEYS", 16)
    monkeypatch.setattr("sagkit.engine.prefill._TOKENS", 60)
    past_the_end = [own * 3 for own in expected]
    for budget, hints in ((100, None), (1000, expected), (300, expected[::-1]), (1000, past_the_end)):
        monkeypatch.setattr(greedy, "cache_budget", lambda *_, budget=budget: budget)
        assert drafted(generator, ROWS, hints) == expected


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("checkpoint", ["pegasus"], indirect=True)
def test_another_architecture_drafts_too(learned, checkpoint):
    generator = learned(checkpoint)
    assert not generator.has_fast_path
    expected = list(map(generator.tokenizer.decode, plain_generate(generator, ROWS)))
    assert [output.text for output in generator.generate(ROWS)] == expected


@pytest.mark.slow
def test_drafting_with_t5_small_gives_the_outputs_of_generate(pretrained):
    texts = ["Hello.", "Sort the list.", "The house is small, and the garden is large.", "Thank you very much."]
    rows = [{"source": f"translate English to German: {text}"} for text in texts]
    generator = pretrained("google-t5/t5-small", max_output_tokens=24)
    assert drafted(generator, rows) == plain_generate(generator, rows)


def test_a_right_hint_saves_steps(trained, monkeypatch):
    monkeypatch.setenv("SAGKIT_CUDA_GRAPHS", "0")
    steps, rows = [], [{"source": "add a and b"}]
    monkeypatch.setattr(greedy, "speculate", lambda *arguments: steps.append(1) or speculate(*arguments))
    outputs = drafted(trained.generator, rows)
    assert len(steps) > 5
    steps.clear()
    assert drafted(trained.generator, rows, outputs) == outputs
    assert len(steps) == 1


@pytest.mark.parametrize(
    ("hint", "written", "guessed", "matched"),
    [
        ([5, 6, 7, 8], [], [5, 6, 7], 8),
        ([5, 6, 7, 8], [5, 9], [7, 8, 22], 0),
        ([], [21, 22], [23, 24, 25], 2),
        ([], [7, 8, 7, 8], [7, 8, 7], 2),
    ],
    ids=["the hint", "past a changed token", "the input", "a loop"],
)
def test_guesses(hint, written, guessed, matched):
    text = lookup_text([[22, 20, 21, 22, 23, 24, 25]], [hint], [1], [[]], 10)
    start = text.shape[1] - 11
    text[0, start + 1 : start + 1 + len(written)] = torch.tensor(written, dtype=torch.int32)
    ids, length = speculate(text, torch.tensor([start + len(written)]), 3)
    assert (ids[0, 1:].tolist(), length.item()) == (guessed, matched)


@pytest.mark.gpu
def test_bf16_drafts_what_a_model_is_sure_of(trained):
    rows = trained.data["train"].select(range(40))
    generator = load_generator(trained.path, precision="bf16")
    assert sum(map(tuple.__eq__, generator.generate(rows), trained.generator.generate(rows))) >= 36
    assert all(parameter.dtype == torch.float32 for parameter in generator.model.parameters())


def test_the_batch_halves_until_it_fits(learned, monkeypatch, capsys):
    generator, prefill, room, sizes = learned("scratch"), greedy.prefill, 3, []
    expected = generator.generate(ROWS)

    def limited(model, network, config, rows, *more):
        sizes.append(len(rows))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return prefill(model, network, config, rows, *more)

    monkeypatch.setattr(greedy, "prefill", limited)
    assert generator.generate(ROWS) == expected
    assert sizes[:3] == [14, 7, 3] and sum(size for size in sizes if size <= room) == len(ROWS)
    assert "Memory ran out on 14 rows at once" in capsys.readouterr().err
    room = 0
    with pytest.raises(SagkitError, match="Memory ran out on a single row"):
        generator.generate(ROWS)


@pytest.mark.gpu
def test_drafting_ends_on_a_gpu_whose_memory_really_runs_out(cuda, learned, capsys):
    generator, rows = learned("scratch"), ROWS * 2000
    expected = generator.generate(ROWS) * 2000
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**29) / torch.cuda.mem_get_info()[1])
    try:
        assert generator.generate(rows) == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Memory ran out" in capsys.readouterr().err
