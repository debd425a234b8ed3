"""Merging datasets: their rows, columns, ids and groups, and what their records promise."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from datasets import Dataset, DatasetDict

import sagkit
from sagkit import SagkitError, load_data
from sagkit.cards.origins import credits_of, loadable_name
from sagkit.cards.privacy import restrictions_on
from sagkit.data.merging import merge_data
from sagkit.data.overlap.draft_leaks import model_inputs, oracle_caution
from sagkit.data.schema.record import Step, record_of, with_record, with_step
from sagkit.data.schema.rows import column, rows_of, with_columns
from sagkit.data.training_rows import repeats_of_test
from sagkit.execution.judging.tests import read_tests
from sagkit.generators.drafter import Output
from sagkit.runs.comparison import scored_rows

COPIER = SimpleNamespace(
    draft=lambda prompts, _: [Output(f"{prompt.draft} # seen", False, False) for prompt in prompts],
    warn_truncated=lambda *_: None,
)


def dataset(*rows, **record):
    return with_record(load_data(Dataset.from_list([{"source": "a", "target": "a()"} | row for row in rows])), record)


def shown(word, count=6):
    return [(f"show {word} {number}", f"{word}({number})") for number in range(count)]


def test_splits_join_in_order_with_the_union_of_columns(splits, tmp_path):
    first = splits(train=shown("a", 2), test=shown("t", 1))
    (tmp_path / "more.csv").write_text("source,votes\nb,3\n")
    merged = merge_data([first, tmp_path / "more.csv", splits(validation=shown("v", 1))])
    sagkit.save_data(merged, tmp_path / "merged")
    merged = load_data(tmp_path / "merged")
    found = {split: [(row["id"], row["target"], row["votes"]) for row in rows] for split, rows in merged.items()}
    assert found == {
        "train": [("train-0", "a(0)", None), ("train-1", "a(1)", None), ("2:train-0", "", "3")],
        "validation": [("validation-0", "v(0)", None)],
        "test": [("test-0", "t(0)", None)],
    }
    (step,) = record_of(merged)["steps"]
    assert (step["name"], step["rows"]) == ("merge", {"train": 3, "validation": 1, "test": 1})
    parts = [(part["name"], part["rows"], part["licence"], part["steps"]) for part in step["settings"]["parts"]]
    assert parts[:2] == [("dataset 1", {"train": 2, "test": 1}, None, []), ("more.csv", {"train": 1}, None, [])]
    assert str(tmp_path) not in json.dumps(record_of(merged))
    assert column(first["train"], "id") == ["train-0", "train-1"] and record_of(first)["steps"] == []


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5], [1.0, 2.5]),
        ([7, "x"], ["7", "x"]),
        ([None, ["x"]], [None, ["x"]]),
        ([[], ["x"]], [[], ["x"]]),
        ([{"a": 1}, {"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
    ],
)
def test_types_are_reconciled(values, expected):
    assert column(merge_data([dataset({"x": value}) for value in values])["train"], "x") == expected


def test_tests_of_every_form_mean_the_same_after_a_merge():
    forms = [["assert f(1)"], '["assert f(2)", "assert f(3)"]', "assert f(4)", [{"input": "1", "output": "2"}], None]
    merged = merge_data([dataset({"tests": tests}) for tests in forms])
    after, before = (
        [read_tests(own, None, "python", "") for own in cells] for cells in (merged["train"]["tests"], forms)
    )
    assert after == before


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([["a", "b"], ["c"]], ["a", "b", "c"]),
        ([["a"], ["a", "b"], ["a"]], ["a", "2:a", "b", "3:a"]),
        ([["a"], ["a"], ["2:a"]], ["a", "2:2:a", "2:a"]),
        ([["a"], ["a#1", "a#2"]], ["a", "2:a#1", "2:a#2"]),
    ],
)
def test_only_ids_that_collide_are_renamed(ids, expected):
    assert column(merge_data([dataset(*({"id": name} for name in own)) for own in ids])["train"], "id") == expected


def test_default_groups_follow_the_source(splits):
    held = sagkit.split_data(splits(train=shown("a")), validation=1, test=0)
    source = held["validation"][0]["source"]
    other = splits(train=[("other", "x")], validation=[(source.upper(), "y"), ("another", "z")])
    first, same, another = merge_data([held, other])["validation"]["group"]
    assert first == same != another
    assert column(merge_data([dataset({}), dataset({"group": "sum"})])["train"], "group") == ["sum", "sum"]


def test_groups_of_one_name_are_one_problem_unless_the_user_says_otherwise(splits, capsys):
    parts = [splits(train=[("a", "a()", "1")]), splits(train=[("b", "b()", "1")], test=[("c", "c()", "1")])]
    assert column(merge_data(parts)["train"], "group") == ["1", "1"]
    assert "such as '1', are in both dataset 1 and dataset 2" in capsys.readouterr().err
    apart = merge_data(parts, separate_groups=True)
    assert [column(rows, "group") for rows in apart.values()] == [["1", "2:1"], ["2:1"]]


def test_files_of_one_name_are_one_group_only_if_they_share_a_function(capsys):
    file = {"group": "utils.py", "path": "utils.py", "target": ""}
    rows = [{"source": "def f(): 1"}, {"source": "def g(): 2"}, {"source": "Two.", "target": "def g(): 2"}]
    merged = merge_data([dataset(file | row) for row in [*rows, rows[0]]])
    assert column(merged["train"], "group") == ["utils.py", "2:utils.py", "2:utils.py", "utils.py"]
    assert "--separate-groups" not in capsys.readouterr().err


def test_languages_fill_gaps_and_never_conflict():
    sources, pairs = dataset({}, name="src", source_language="cpp"), dataset({}, name="py", target_language="python")
    for merged in (merge_data([sources, pairs]), merge_data([sources, sources], language="python")):
        assert (record_of(merged)["source_language"], record_of(merged)["target_language"]) == ("cpp", "python")
    with pytest.raises(SagkitError, match="sources' language is cpp in src, and english in text"):
        merge_data([sources, dataset({}, name="text", source_language="english")])
    with pytest.raises(SagkitError, match="targets' language is python in py, and java in --language"):
        merge_data([pairs, pairs], language="java")


@pytest.mark.parametrize("given", [[], ["demo"], "demo", DatasetDict(train=None, test=None)])
def test_it_takes_two(given):
    with pytest.raises(SagkitError, match="two or more"):
        merge_data(given)


@pytest.mark.parametrize("folders", [("one", "one"), ("one", "two")])
def test_each_row_keeps_its_own_database(tmp_path, folders):
    files = []
    for folder, key in zip(folders, ("db_id", "Database"), strict=True):
        (tmp_path / folder).mkdir(exist_ok=True)
        with closing(sqlite3.connect(tmp_path / folder / "shop.sqlite")) as database:
            database.execute("CREATE TABLE IF NOT EXISTS t (a)")
        files.append(tmp_path / folder / f"{key}.jsonl")
        files[-1].write_text(json.dumps({"source": key, "target": "SELECT 1", key: "shop"}))
    sagkit.save_data(merge_data([merge_data(files), dataset({})]), tmp_path / "merged")
    merged = load_data(tmp_path / "merged")
    found = [row.database for row in scored_rows(merged, "train")]
    assert found == [*(str(tmp_path / folder / "shop.sqlite") for folder in folders), ""]
    assert str(tmp_path) not in json.dumps([rows_of(merged["train"]), record_of(merged)["steps"]])


@pytest.mark.parametrize(
    "record",
    [
        {"licence": "For research; do not republish", "citation": "Lu (2021)", "caution": "It leaks."},
        {"licence": "CC-BY-SA-4.0", "origin": "condefects"},
        {"origin": "atcoder", "permission": "By letter"},
        {"steps": [{"name": "mined", "settings": {}, "dropped": {}}], "licence": "CC-BY-SA-4.0"},
    ],
)
def test_no_number_of_merges_loses_the_terms(record):
    bound, free = dataset({}, name="bound", **record), dataset({}, name="free", licence="MIT")
    merged = merge_data([free, merge_data([free, bound])])
    assert restrictions_on(bound, "mit") and len(restrictions_on(merged, "mit")) >= len(restrictions_on(bound, "mit"))
    credited = json.dumps(credits_of(record_of(merged)))
    assert all(json.dumps(text)[1:-1] in credited for credit in credits_of(record_of(bound)) for text in credit if text)
    assert all(record[key] in record_of(merged)[key] for key in ("caution", "permission") if key in record)


def test_a_licence_does_not_spread_to_other_rows():
    free = dataset({}, name="free", licence="MIT")
    assert record_of(merge_data([free, free]))["licence"] == "MIT"
    assert record_of(merge_data([free, dataset({}, name="own")]))["licence"] == "MIT (free); not recorded (own)"
    record = record_of(merge_data([free, dataset({}, name="demo", synthetic=True)]))
    assert "synthetic" not in record and "synthetic" in record["caution"]


def test_a_merged_benchmark_is_the_users_own_data(splits, capsys):
    entry = {"name": "conala", "modified_files": [], "protocol": "conala"}
    benchmark = with_record(splits(train=shown("a"), test=shown("t", 2)), entry)
    merged = merge_data([benchmark, with_record(splits(train=[("x", "x()"), ("copied", "t(1)")]), {"name": "mine"})])
    assert "1 training row(s) of mine, such as '2:train-1', repeat test rows of conala" in capsys.readouterr().err
    assert repeats_of_test(merged) == {7}
    assert (record_of(merged)["protocol"], loadable_name(record_of(merged))) == ("strict", None)


@pytest.mark.parametrize("has_basis", [True, False])
def test_drafts_from_answers_that_are_held_out_after_a_merge_are_removed(splits, has_basis):
    paired = [(f"topic{number // 2} side{number % 2}", f"a({number})") for number in range(12)]
    drafted = sagkit.Sag(model=COPIER)(sagkit.Rag()(splits(train=paired)))
    if not has_basis:
        drafted = DatasetDict(train=with_columns(drafted["train"], {}, ["draft_basis"]))
    merged = merge_data([drafted, splits(train=shown("b", 1))])
    assert column(merged["train"], "draft")[:12] == column(drafted["train"], "draft")
    parted = sagkit.split_data(merged, validation=0, test=8)
    held = {f"{target} # seen" for target in parted["test"]["target"]}
    assert held & set(merged["train"]["draft"])
    assert not held & {draft for rows in parted.values() for draft in rows["draft"]}


def test_drafts_from_decontaminated_rows_stay_out(splits):
    drafted = sagkit.Rag()(splits(train=shown("a", 2)))
    step = Step(name="decontaminate", settings={}, dropped={"near_target": 1})
    cleaned = with_step(DatasetDict(train=drafted["train"].select([0])), drafted, step)
    assert not any(model_inputs(merge_data([cleaned, splits(train=shown("b"))]))["train"]["draft"])


def test_an_oracles_help_does_not_outlive_its_caution(splits):
    masked = sagkit.Review(oracle=True)(sagkit.Rag()(splits(train=shown("a"), test=shown("t", 1))))
    for helped, name in ((masked, "mask_spans"), (sagkit.Sag(model=COPIER)(masked), "draft")):
        merged = merge_data([helped, splits(train=shown("b"))])
        assert helped["test"][0][name] and oracle_caution(record_of(helped))
        assert not merged["test"][0][name] and merged["train"][0][name] == helped["train"][0][name]
