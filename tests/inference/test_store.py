from typing import NamedTuple

import pytest
import torch
from datasets import Dataset

from sagkit import SagkitError, load_generator
from sagkit.core.store import Store
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.generators.rewriting import PromptCompletion
from sagkit.inference.cached_models import CachedDrafter


class Square(NamedTuple):
    value: int


def test_the_store_outlives_its_process_and_says_when_it_is_damaged(tmp_path):
    asked, path = [], tmp_path / "cache.sqlite"

    def squares(keys):
        asked.append(keys)
        return [Square(key * key) for key in keys]

    assert Store(path).table(Square).get([2, 3, 2], squares) == [(4,), (9,), (4,)]
    assert (again := Store(path)).table(Square).get([3, 4], squares) == [(9,), (16,)]
    assert again.table(Square, "another scope").get([3], squares) == [(9,)]
    assert asked == [[2, 3], [4], [3]]
    assert again.take_seconds() > 0 == again.take_seconds()
    path.write_bytes(b"no database" * 100)
    with pytest.raises(SagkitError, match="can be deleted"):
        Store(path).table(Square).get([2], squares)


@pytest.mark.gpu
def test_stored_drafts_serve_the_same_weights_and_no_others(tmp_path, monkeypatch):
    rows, prompts = Dataset.from_list([{"source": "add a and b", "target": "a + b"}] * 4), [Prompt("add a and b")]
    generator, calls = load_generator("scratch", rows, max_output_tokens=8), []
    monkeypatch.setattr(generator, "draft", lambda *given, own=generator.draft: calls.append(1) or own(*given))

    def results(sampling):
        cached = CachedDrafter(generator, Store(tmp_path / "cache.sqlite"))
        [scores] = cached.score_tokens([PromptCompletion(prompts[0], "a + b")])
        return cached.draft(prompts, sampling), scores.log_probabilities.tolist()

    first = results(Sampling())
    assert (results(Sampling(seed=1)), len(calls)) == (first, 1)
    results(Sampling(temperature=1))
    assert len(calls) == 2
    with torch.no_grad():
        generator.model.get_output_embeddings().weight[5, 0] += 1
    assert results(Sampling())[1] != first[1]
    assert len(calls) == 3
