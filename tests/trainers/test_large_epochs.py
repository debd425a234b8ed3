"""Training reads its rows in batches and its examples from a spilled table, which changes nothing that it learns."""

import pytest
import torch
from safetensors.torch import load_file

from sagkit import load_data, load_generator
from sagkit.data.schema import rows, tables
from sagkit.trainers import train
from sagkit.trainers.stages.examples import TokenizedRows


@pytest.fixture
def shrink_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr(rows, "BATCH_ROWS", 7)
        monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 0)

    return shrink


def test_stored_examples_are_the_generators_own(few_pairs, shrink_batches):
    given = load_data(few_pairs)["train"]
    parts, generator = [given, given.select([]), given.select([3, 1])], load_generator("scratch", given)
    generator.max_input_tokens = 3
    expected, truncated = generator.examples([row for part in parts for row in part])
    shrink_batches()
    examples = TokenizedRows(generator, parts)
    assert list(examples) == expected
    assert (examples[-1], examples[9:2:-3]) == (expected[-1], expected[9:2:-3])
    assert examples.truncated == truncated > 0


def test_a_run_does_not_depend_on_the_size_of_its_batches_of_rows(splits, brief, shrink_batches, tmp_path):
    pairs = [(f"add {number}", f"x + {number}" + " + y" * 40 * (number in (9, 30))) for number in range(40)]
    data = splits(train=pairs[:36], validation=pairs[36:])
    settings = brief | {"model.max_output_tokens": 16, "max_too_long": 1}
    whole = train("seq2seq", data, settings=settings, output=tmp_path / "whole")
    shrink_batches()
    batched = train("seq2seq", data, settings=settings, output=tmp_path / "batched")
    assert batched.record.data.too_long == [9, 30]
    assert (batched.record.data, batched.record.coverage) == (whole.record.data, whole.record.coverage)
    weights = (load_file(run.folder.generator / "model.safetensors") for run in (whole, batched))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
