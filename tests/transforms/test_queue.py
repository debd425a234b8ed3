import runpy
from pathlib import Path

import pytest
import torch
from datasets import DatasetDict

from sagkit import Rag, Review, SagkitError, SnapshotQueue, load_data, load_generator, score
from sagkit.generators.drafter import Drafter, Output
from sagkit.languages.alignment import lcs_labels
from sagkit.languages.masks import mask_spans


@pytest.fixture(scope="module")
def data(pairs):
    return Rag()(load_data(pairs))


@pytest.fixture(scope="module")
def rows(data):
    return data["train"].select(range(20))


@pytest.fixture(scope="module")
def untrained(rows):
    return load_generator("scratch", rows, max_output_tokens=8)


@pytest.mark.parametrize(("size", "epochs"), [(2, [3, 4]), (None, [1, 2, 3, 4])])
def test_the_queue_keeps_the_last_snapshots_and_plans_its_epochs(rows, untrained, size, epochs):
    queue, sizes = SnapshotQueue(size=size, rows=15), []
    for _ in range(4):
        sizes.append(len(queue.dataset(rows)))
        queue.snapshot(untrained, rows)
    assert sizes == queue.epoch_sizes(20, 4)
    assert queue.epochs == epochs
    origins = ["retrieval"] * 20 + [f"epoch:{epoch}" for epoch in epochs for _ in range(15)]
    assert list(queue.dataset(rows)["draft_origin"]) == origins


def test_drafts_follow_their_ids_and_the_weights(rows, untrained, trained):
    queue = SnapshotQueue()
    noise = queue.snapshot(untrained, rows)
    learned = queue.snapshot(trained.generator, rows)
    assert list(noise["draft"]) != list(learned["draft"]) == [one.text for one in trained.generator.generate(rows)]
    assert queue.dataset(rows.shuffle(seed=0))[40:] == learned[:]


def test_other_rows_never_get_an_old_snapshot(rows, untrained):
    queue = SnapshotQueue()
    queue.snapshot(untrained, rows)
    with pytest.raises(SagkitError, match="drafted from other rows"):
        queue.dataset(rows.map(lambda row: {"target": "other"}))


def test_masks_come_from_lcs_labels_with_the_noise_asked_for(rows, trained):
    wrong = rows.map(lambda row: {"references": [row["target"].replace("r =", "s =")]})

    def masks(**settings):
        return SnapshotQueue(**settings).snapshot(trained.generator, wrong)[:]

    exact = masks(whole_rate=0, miss_rate=0, false_mask_rate=0)
    assert all(exact["mask_spans"])
    for draft, references, spans in zip(exact["draft"], exact["references"], exact["mask_spans"], strict=True):
        assert list(map(tuple, spans)) == mask_spans(draft, lcs_labels(draft, references))
    for settings in ({"masked": False}, {"whole_rate": 1}, {"miss_rate": 1, "false_mask_rate": 0}):
        assert not any(masks(**settings)["mask_spans"])
    assert masks() == masks() != masks(seed=1)


@pytest.mark.parametrize("draft_from", ["retrieval", "source", "previous"])
def test_what_snapshots_are_drafted_from(data, untrained, monkeypatch, draft_from):
    rows, queue, seen = Review()(data)["test"], SnapshotQueue(draft_from=draft_from), []
    first = queue.snapshot(untrained, rows)
    draft = untrained.draft
    monkeypatch.setattr(untrained, "draft", lambda prompts, sampling: seen.extend(prompts) or draft(prompts, sampling))
    queue.snapshot(untrained, rows)
    expected = {"retrieval": list(rows["draft"]), "source": [None] * len(rows), "previous": list(first["draft"])}
    assert [prompt.draft for prompt in seen] == expected[draft_from]
    assert not any(prompt.mask_spans for prompt in seen)


def test_it_saves_and_restores_itself(rows, untrained, tmp_path):
    queue = SnapshotQueue(size=2, rows=10, seed=5)
    for _ in range(3):
        queue.snapshot(untrained, rows)
    queue.save(tmp_path / "queue.parquet")
    torch.save(queue.state_dict(), tmp_path / "state.pt")
    restored = SnapshotQueue(size=2, rows=10, seed=5)
    restored.load_state_dict(torch.load(tmp_path / "state.pt"))
    queue.snapshot(untrained, rows)
    for other in (SnapshotQueue.load(tmp_path / "queue.parquet"), restored):
        other.snapshot(untrained, rows)
        assert other.dataset(rows)[:] == queue.dataset(rows)[:]


def test_a_bad_setting_is_named():
    with pytest.raises(SagkitError, match=r"queue\.size cannot be 0"):
        SnapshotQueue(size=0)


@pytest.mark.slow
def test_the_example_of_a_users_own_loop_learns(data):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_loop.py"))
    generator, queue = example["train_with_sag"](data, epochs=12)
    assert queue.epochs == [11, 12]
    predictions = [output.text for output in generator.generate(data["test"])]
    assert score(predictions, data["test"]["references"])["exact_match"] > 50


def test_the_queue_masks_what_review_does_in_a_language_that_ignores_case(tmp_path):
    class Shouting(Drafter):
        def draft(self, prompts, sampling):
            return [Output("SELECT b FROM t", False, False)] * len(prompts)

    (tmp_path / "rows.jsonl").write_text('{"source": "list a", "target": "select a from t"}')
    rows = load_data(tmp_path / "rows.jsonl", language="sql")["train"]
    snapshot = SnapshotQueue(whole_rate=0, miss_rate=0, false_mask_rate=0).snapshot(Shouting(), rows)
    assert (
        list(snapshot["mask_spans"]) == list(Review()(DatasetDict(train=snapshot))["train"]["mask_spans"]) == [[[7, 8]]]
    )
