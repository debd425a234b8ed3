"""Temperature and top-p sampling."""

import pytest
import torch
from datasets import Dataset

from sagkit import SagkitError, load_generator
from sagkit.engine import sampling
from sagkit.engine.families import set_fast_path

ROWS = [{"source": source, "target": "a + b"} for source in ("add a and b", "b", "sort the list by its second item")]


@pytest.mark.parametrize(("top_p", "shares"), [(1, [4, 0, 16, 1, 9]), (0.8, [0, 0, 16, 0, 9]), (0.9, [4, 0, 16, 0, 9])])
def test_tokens_come_in_their_shares(top_p, shares, monkeypatch):
    monkeypatch.setattr(sampling, "_LIKELY_NUCLEUS", 2)
    sampler, logits = sampling.Sampler(0.5, top_p, [0]), torch.tensor([2.0, 0, 4, 1, 3]).log().expand(40_000, -1)
    counts = sampler.choose(logits, sampler.draws(len(logits), logits.device)[0]).bincount(minlength=5)
    assert (counts / len(logits)).tolist() == pytest.approx([share / sum(shares) for share in shares], abs=0.01)
    assert [bool(count) for count in counts] == list(map(bool, shares))


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["scratch", "llama", "gpt2"])
@pytest.mark.parametrize("top_p", [1, 0.7])
def test_samples_depend_on_neither_the_batch_nor_the_engine(causal, family, top_p, either_layout):
    generator = load_generator(
        family if family == "scratch" else causal(family), Dataset.from_list(ROWS), max_output_tokens=12
    )
    options = {"temperature": 0.7, "top_p": top_p, "candidates": 3}
    samples = generator.generate(ROWS, **options)
    assert len(set(samples)) > len(ROWS)
    assert generator.generate(ROWS[1:2], **options | {"candidates": 2}) == samples[3:5]
    assert generator.generate(ROWS, **options, seed=1) != samples
    set_fast_path(generator.model, False)
    assert generator.generate(ROWS, **options) == samples


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0, "candidates": 2}, "the same"),
        ({"top_p": 0}, "top_p"),
        ({"temperature": 1, "beams": 2}, "no beams"),
    ],
)
def test_mistakes(causal, options, message):
    with pytest.raises(SagkitError, match=message):
        load_generator(causal("gpt2")).generate(ROWS, **options)
