import string

import pytest
import torch
from datasets import Dataset

from sagkit import load_data, load_generator
from sagkit.decoding import greedy


def plain_generate(generator, row):
    ids = torch.tensor([generator.inputs([row])[0].ids], device=generator.model.device)
    return generator.model.eval().generate(ids, attention_mask=torch.ones_like(ids))[0, 1:].tolist()


def assert_same_as_generate(generator, rows):
    expected = [plain_generate(generator, row) for row in rows]
    assert len(set(map(len, expected))) > 2, "rows must end at different steps for any to be retired"
    assert greedy.greedy(generator.model, [joined.ids for joined in generator.inputs(rows)]) == expected


@pytest.mark.parametrize("family", ["scratch", "codet5", "marian"])
def test_drafting_gives_the_outputs_of_generate(request, family, monkeypatch):
    rows = [
        {"source": f"{string.ascii_lowercase[count]} " * (count * 5 % 12 + 1), "target": "b " * count}
        for count in range(1, 13)
    ]
    name = family if family == "scratch" else request.getfixturevalue(family)
    generator = load_generator(name, Dataset.from_list(rows), max_output_tokens=20, dropout=0)
    # A little training makes the output's length depend on the input.
    optimizer, batch = torch.optim.Adam(generator.model.parameters(), 3e-3), generator.collate(rows)
    for _ in range(120):
        generator.model(**{key: tensor.to(generator.model.device) for key, tensor in batch.items()}).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    monkeypatch.setattr(greedy, "_STRAGGLERS", 2)
    absorbed, absorb = [], greedy._Batch.absorb
    monkeypatch.setattr(greedy._Batch, "absorb", lambda *batches: absorbed.append(absorb(*batches)))
    for budget in (100, 200, 300):
        monkeypatch.setattr(greedy, "_CACHE_TOKENS", budget)
        monkeypatch.setattr(greedy, "_CPU_CACHE_TOKENS", budget)
        assert_same_as_generate(generator, rows)
    assert absorbed, "some batches must finish together"


def test_drafting_with_t5_small_gives_the_outputs_of_generate(pretrained):
    texts = ["Hello.", "Sort the list.", "The house is small, and the garden is large.", "Thank you very much."]
    rows = [{"source": f"translate English to German: {text}"} for text in texts]
    assert_same_as_generate(pretrained("google-t5/t5-small", max_output_tokens=24), rows)


def test_cut_outputs_and_inputs_are_marked(trained):
    generator = load_generator(trained.path, max_input_tokens=8, max_output_tokens=8)
    row = {"source": "add a and b", "draft": "if a:\n    r = a + c"}
    assert generator.generate([row])[0][1:] == (True, True)
    assert trained.generator.generate([row])[0][1:] == (False, False)


def test_drafting_leaves_the_model_ready_to_train(pairs):
    rows = load_data(pairs)["test"]
    generator = load_generator("scratch", rows)
    generator.model.train()
    generator.generate(rows)
    generator.model(**generator.collate(rows)).loss.backward()
    assert generator.model.training
    assert all(parameter.grad is not None for parameter in generator.model.parameters())
