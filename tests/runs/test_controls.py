"""The controls of `evaluate`: no masks, random masks and oracles."""

from types import SimpleNamespace

import pytest

import sagkit
from sagkit import SagkitError
from sagkit.core.storage import write_json_lines
from sagkit.languages.alignment import lcs_labels
from sagkit.languages.masks import mask_spans
from sagkit.reviewers.base import Draft, DraftReview
from sagkit.reviewers.controls import MaskControl


def test_masks_come_from_the_control(trained):
    results = {masks: sagkit.evaluate(trained, rounds=1, masks=masks, threshold=0.9) for masks in ("none", "oracle")}
    assert not any(row["rounds"][1]["mask_spans"] for row in results["none"]["predictions"])
    for row in results["oracle"]["predictions"]:
        draft, spans = row["rounds"][1]["draft"], row["rounds"][1]["mask_spans"]
        assert list(spans) == mask_spans(draft, lcs_labels(draft, row["references"]))
    assert ["oracle" in result["signature"] for result in results.values()] == [False, True]
    assert results["none"]["threshold"] == 0.9


def test_random_masks_are_as_many_and_fall_anywhere():
    reviewer, drafts = SimpleNamespace(review=lambda _: [DraftReview([1, 0, 0, 1, 1, 1])]), [Draft("", "a b c d e f")]
    drawn = [MaskControl("random", reviewer, [], seed).review(drafts)[0].probabilities for seed in range(60)]
    assert {sum(kept) for kept in drawn} == {4}
    assert {place for kept in drawn for place in range(6) if not kept[place]} == set(range(6))


def test_an_oracle_orders_the_hits_and_its_mark_stays_with_them(trained, tmp_path):
    options = {"rounds": 0, "hits": 1, "language": "python", "resamples": 0}
    results = [sagkit.evaluate(trained, oracle_rerank=True, retrieval_rank=rank, **options) for rank in (1, 32)]
    results.insert(1, sagkit.evaluate(trained, **options))
    for rows in zip(*(result["predictions"] for result in results), strict=True):
        hits = [sagkit.score([row["rounds"][0]["draft"]], [row["references"]], language="python") for row in rows]
        assert hits[0]["codebleu"] >= hits[1]["codebleu"] >= hits[2]["codebleu"] < hits[0]["codebleu"]
    write_json_lines(tmp_path / "oracle.jsonl", results[0]["predictions"])
    assert "|oracle:rerank|" in sagkit.score_file(tmp_path / "oracle.jsonl")["signature"]
    systems = sagkit.compare([trained.path, tmp_path / "oracle.jsonl"])["systems"]
    assert [system["oracle"] for system in systems] == [None, "rerank"]


def test_a_control_that_cannot_apply_is_refused(trained, hybrid_run):
    for run, options, message in [
        (hybrid_run, {"masks": "none"}, "has no reviewer"),
        (hybrid_run, {"hits": 2}, "has no reviewer to pick"),
        (trained, {"hits": 0}, "from 1 to 32"),
        (trained, {"masks": "some"}, "masks cannot be"),
        (trained, {"threshold": 1}, "threshold cannot be"),
        (trained, {"oracle_rerank": True}, "Add --language"),
        (trained, {"oracle_rerank": True, "retrieval_rank": 33}, "orders 32 hits"),
    ]:
        with pytest.raises(SagkitError, match=message):
            sagkit.evaluate(run, **options)
