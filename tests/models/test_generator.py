"""A generator's truncation flags and training mode."""

import pytest

from sagkit import SagkitError, load_data, load_generator


def test_cut_outputs_and_inputs_are_marked(trained):
    generator = load_generator(trained.path, max_input_tokens=8, max_output_tokens=8)
    row = {"source": "add a and b", "draft": "if a:\n    r = a + c"}
    assert generator.generate([row])[0][1:] == (True, True, "")
    assert trained.generator.generate([row])[0][1:] == (False, False, "")


def test_drafting_leaves_the_model_ready_to_train(pairs):
    rows = load_data(pairs)["test"]
    generator = load_generator("scratch", rows)
    generator.model.train()
    generator.generate(rows)
    generator.model(**generator.collate(rows)).loss.backward()
    assert generator.model.training
    assert all(parameter.grad is not None for parameter in generator.model.parameters())


def test_a_row_with_no_answer_is_not_collated(causal):
    generator = load_generator(causal("llama"))
    rows = [{"source": "one", "target": "x = 1"}, {"source": "two", "target": " "}]
    assert len(generator.collate(rows)["input_ids"]) == 1
    with pytest.raises(SagkitError, match="has an answer"):
        generator.collate(rows[1:])
