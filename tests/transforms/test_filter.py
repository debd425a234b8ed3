import random
import string

import datasets
import pytest

import sagkit
from sagkit import Pipeline, Rag, SagkitError, load_data
from sagkit.data.schema.record import record_of, with_record
from sagkit.transforms.filter import Filter

TOKEN = "hf_" + "".join(random.Random(0).choices(string.ascii_letters, k=34))


def data_of(language=None, **columns):
    size = len(next(iter(columns.values())))
    rows = {"source": [f"task {n}" for n in range(size)], "target": [f"f({n})" for n in range(size)]} | columns
    return load_data(datasets.Dataset.from_dict(rows), language=language)


def outcome(data):
    return [int(name.removeprefix("train-")) for name in data["train"]["id"]], record_of(data)["steps"][-1]["dropped"]


def test_lengths_include_their_limits_and_spare_a_missing_answer():
    data = data_of(
        source=["a", "ab", "abc", "abcd", "ab", "ab", "ab"], target=["x", "xy", "xyz", "xy", "x", "wxyz", ""]
    )
    result = Filter(min_source_length=2, max_source_length=3, min_target_length=2, max_target_length=3)(data)
    assert outcome(result) == ([1, 2, 6], {"short_source": 1, "long_source": 1, "short_target": 1, "long_target": 1})


def test_both_sides_of_a_translation_must_parse():
    good = "int f() { return 1; }"
    data = data_of("cpp:python", source=[good, good, good, "int f( {"], target=["x = 1", "x =", "", "x = 1"])
    assert outcome(Filter(drop_unparsable=True)(data)) == ([0, 2], {"unparsable_source": 1, "unparsable_target": 1})


def test_an_answer_is_parsed_with_the_code_that_it_continues():
    data = data_of("python", target=["1]", "1"], code_prefix=["x = [", "x = ["])
    assert outcome(Filter(drop_unparsable=True)(data))[0] == [0]


@pytest.mark.parametrize(
    ("licence", "allowed", "reason"),
    [
        ("apache-2.0", "permissive", None),
        ("MIT OR GPL-3.0-only", "permissive", None),
        ("MIT AND GPL-3.0-only", "permissive", "licence"),
        ("MIT AND GPL-3.0-or-later", "permissive,gpl-3.0", None),
        ("MIT OR ISC AND MPL-2.0", "MIT", None),
        ("(MIT OR ISC) AND MPL-2.0", "MIT", "licence"),
        ("Apache-2.0 WITH LLVM-exception", "permissive", None),
        ("LGPL-3.0-only", "MIT,GPL-3.0", "licence"),
        ("CC-BY-SA-4.0", "permissive,unknown", "licence"),
        (None, "permissive", "unknown_licence"),
        ("MIT, but not for training", "permissive", "unknown_licence"),
        (None, "MIT,unknown", None),
    ],
)
def test_licences(licence, allowed, reason):
    result = Filter(licences=allowed)(data_of(licence=["MIT", licence]))
    assert outcome(result) == (([0], {reason: 1}) if reason else ([0, 1], {}))


def test_every_listed_licence_applies_and_the_records_stands_in_for_the_column():
    assert outcome(Filter(licences="permissive")(data_of(license=[["mit", "isc"], ["mit", "gpl-2.0"], []])))[0] == [0]
    data = with_record(data_of(source=["a", "b"]), {"licence": "CC-BY-SA-4.0"})
    assert outcome(Filter(licences="CC-BY-SA-4.0")(data))[0] == [0, 1]
    with pytest.raises(SagkitError, match="every train row: 2 licence"):
        Filter(licences="permissive")(data)


def test_code_that_goes_for_its_licence_stays_in_no_draft():
    data = Rag()(data_of(source=["sort up", "sort down", "add one", "add two"], licence=["GPL-3.0", *["MIT"] * 3]))
    assert list(data["train"]["draft"]) == ["f(1)", "f(0)", "f(3)", "f(2)"]
    assert list(Filter(licences="permissive")(data)["train"]["draft"]) == ["", "f(3)", "f(2)"]


def test_a_held_out_secret_is_reported_and_goes_only_on_request(splits, capsys):
    rows = [("a", "f()"), ("b", f"login('{TOKEN}')")]
    data = splits(train=rows, test=[(f"{source}?", target) for source, target in rows])
    result = Filter(drop_secrets=True)(data)
    assert outcome(result) == ([0], {"secret": 1})
    assert result["test"][:] == data["test"][:]
    said = " ".join(capsys.readouterr().err.split())
    assert "1 secret, in row(s) 2. To remove them, add test to filter.splits" in said
    assert TOKEN not in said
    result = Filter(drop_secrets=True, splits="train,test")(data)
    assert outcome(result) == ([0], {"secret": 1, "test_secret": 1})
    assert list(result["test"]["target"]) == ["f()"]


def test_a_row_on_which_the_expression_fails_is_named_and_costs_no_other(capsys):
    data = data_of(stars=[9, None, 1, 7], target_verdict=["passed", "passed", None, "failed"])
    result = Filter(where='target_verdict != "failed" and stars > 5')(data)
    assert outcome(result) == ([0], {"where": 2, "where_error": 1})
    assert "In train-1, filter.where" in " ".join(capsys.readouterr().err.split())


def test_an_expression_may_use_what_an_earlier_step_adds():
    data, keep = data_of(source=["sort up", "sort down", "sort"]), Filter(where="draft != 'f(2)'")
    assert outcome(Pipeline([Rag(), keep])(data))[0] == [2]
    with pytest.raises(SagkitError, match="uses draft, which is not a column at that step"):
        Pipeline([keep, Rag()])(data)


def test_the_command_records_only_the_rules_and_saves_them(cli, tmp_path):
    sagkit.save_data(data_of(source=["a", "bb", "c"], licence=["MIT", "MIT", None]), tmp_path / "rows")
    flags = ["--mode=filter", "--set=filter.where=len(source) == 1", "--set=filter.licences=permissive"]
    cli("augment", "rows", *flags, "--save-pipeline", "steps.toml", "-o", "first")
    cli("augment", "rows", "--pipeline", "steps.toml", "-o", "again")
    for name in ("first", "again"):
        step = record_of(load_data(tmp_path / name))["steps"][-1]
        assert step["settings"] == {"licences": ["permissive"], "where": "len(source) == 1"}
        assert step["dropped"] == {"unknown_licence": 1, "where": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "filter needs a rule"),
        ({"splits": "test", "drop_secrets": False}, "filter needs a rule"),
        ({"where": "len(sorce) < 9"}, "uses sorce.*Did you mean source"),
        ({"where": "source = 'a'"}, "not one Python expression"),
        ({"where": "open(source)"}, "it may call only"),
        ({"where": "source > 1"}, "every train row: 2 where_error"),
        ({"licences": "MIT,Apache2"}, "'Apache2' is not permissive, unknown or an SPDX id"),
        ({"drop_unparsable": True}, "--language"),
        ({"max_source_length": 9, "splits": "test"}, "rows only in"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(SagkitError, match=message):
        Filter(**settings)(data_of(source=["a", "b"]))
