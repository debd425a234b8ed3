"""Rows with no answer, verdicts and a merge's record survive the Hub."""

import json

import sagkit
from sagkit.data.merging import merge_data
from sagkit.data.schema.judgements import JudgedDraft, Judgement, judgement_columns
from sagkit.data.schema.record import record_of, with_record
from sagkit.data.schema.rows import rows_of, with_columns


def test_a_hub_dataset_of_sources_alone_loads(user, hub):
    hub.add("dataset", "me/sources", {"train.csv": b"source\nadd, then sort\n", "test.jsonl": b'{"source": "b"}\n'})
    shown = json.loads(user.runs("data", "show", "me/sources", "--json").stdout)["examples"]
    assert [(row["source"], row["target"]) for (row,) in shown.values()] == [("add, then sort", ""), ("b", "")]


def test_merged_rows_with_verdicts_come_back_as_they_were_pushed(user, splits, tmp_path):
    verified, passed = splits(train=[("a", "a()"), ("b", "")]), Judgement("passed", "8 tests")
    columns = {
        "judged_drafts": [[JudgedDraft("a()", "m", passed).as_cell()], []],
        "reference_verdicts": [["passed"], None],
        "target_model": ["m", None],
        **judgement_columns([passed, None], "target_"),
    }
    verified["train"] = with_columns(verified["train"], columns)
    merged = merge_data([verified, splits(train=[("c", "")], test=[("d", "")])])
    sagkit.save_data(merged, tmp_path / "merged")
    user.runs("push", "merged", "me/merged")
    user.runs("data", "get", "me/merged", "-o", "back")
    back = sagkit.load_data(tmp_path / "back")
    assert list(map(rows_of, back.values())) == list(map(rows_of, merged.values()))
    assert record_of(back)["steps"] == record_of(merged)["steps"]


def test_merging_does_not_let_restricted_rows_go_public(user, hub, splits, tmp_path):
    step = {"name": "crawl", "settings": {"pairs": ["cpp:python"]}, "dropped": {}, "rows": {"train": 1}}
    crawled = with_record(
        splits(train=[("a", "a()")]), {"origin": "atcoder", "permission": "By letter", "steps": [step]}
    )
    sagkit.save_data(merge_data([splits(train=[("b", "b()")]), crawled]), tmp_path / "merged")
    assert "atcoder.jp" in user.fails("push", "merged", "me/merged", "--public", "--licence", "mit")
    user.runs("push", "merged", "me/merged")
    assert "By letter" in next(iter(hub.repos.values())).card
