"""Data in the shapes in which people hold it."""

import json

import datasets
import pytest

import sagkit
from sagkit import SagkitError

ANSWER = "Here it is:\n```python\nx = 1\n```\nEnjoy."
USER, ASSISTANT = {"role": "user", "content": "set x"}, {"role": "assistant", "content": ANSWER}


@pytest.fixture
def loaded(tmp_path):
    def load(content, name="rows.jsonl", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return sagkit.load_data(tmp_path / name, **options)["train"].to_list()

    return load


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"messages": [{"role": "system", "content": "Be brief."}, USER, ASSISTANT]}, {}),
        ({"messages": [USER | {"content": [{"type": "text", "text": "set x"}]}, ASSISTANT]}, {}),
        ({"conversations": [{"from": "human", "value": "set x"}, {"from": "gpt", "value": ANSWER}]}, {}),
        ({"prompt": "set x", "completion": "x = 1"}, {}),
        ({"prompt": [USER], "completion": [ASSISTANT]}, {}),
        ({"Instruction": "set x", "Input": "", "Output": ANSWER}, {}),
        ({"source": ["set", "x"], "target": ["x", "=", "1"]}, {}),
        ({"docstring_tokens": ["set", "x"], "code_tokens": ["x", "=", "1"]}, {}),
        ({"pair": {"en": "set x", "py": ["x = 1"]}}, {"source_column": "pair.en", "target_column": "pair.py.0"}),
        ({"verb": "set", "of": {"name": "x"}, "target": "x = 1"}, {"source_template": "{verb} {of.name}"}),
    ],
)
def test_each_shape_gives_the_same_row(loaded, row, options):
    [found] = loaded(row, **options)
    assert (found["source"], found["target"], found["references"]) == ("set x", "x = 1", ["x = 1"])


def test_alpacas_input_is_in_the_source(loaded):
    assert loaded({"instruction": "set", "input": "x", "output": "x = 1"})[0]["source"] == "set\n\nx"


def test_a_list_of_programs_is_the_references(loaded):
    assert loaded({"source": "set x", "target": ["x = 1", "x=1"]})[0]["references"] == ["x = 1", "x=1"]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"source": "set x", "target": ["pass", "x"]}, {}, "tokens or references"),
        ({"messages": ["set x"]}, {}, "line 1: a conversation"),
        ({"pair": {"en": "set x"}, "target": "x"}, {"source_column": "pair.de"}, r"pair holds \['en'\]"),
        ({"verb": "set", "target": "x"}, {"source_template": "{verb} {name}"}, "no column 'name'"),
    ],
)
def test_unclear_shapes(loaded, row, options, message):
    with pytest.raises(SagkitError, match=message):
        loaded(row, **options)


def test_a_tsv_files_quotes_are_never_guessed(loaded):
    assert [row["target"] for row in loaded('source\ttarget\na\t"x"\nb\tf("y")\n', "a.tsv")] == ['"x"', 'f("y")']
    assert loaded('source\ttarget\na\t"if x:\n\ty"\n', "c.tsv")[0]["target"] == "if x:\n\ty"
    text = 'source\ttarget\na\t"x\nb\ty"\n'
    with pytest.raises(SagkitError, match=r"two readings: 2 rows .* or 1 rows .*--quoting"):
        loaded(text, "b.tsv")
    assert [row["target"] for row in loaded(text, "b.tsv", quoting="none")] == ['"x', 'y"']
    assert [row["target"] for row in loaded(text, "b.tsv", quoting="csv")] == ["x\nb\ty"]


def test_load_dataset_tells_two_folders_of_one_name_apart(splits, tmp_path):
    for code in ("x = 1", "x = 2"):
        sagkit.save_data(splits(train=[("set x", code)]), folder := tmp_path / code[-1] / "data")
        assert datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")["train"][0]["target"] == code
