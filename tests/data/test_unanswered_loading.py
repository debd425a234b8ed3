"""Rows with no answer load from every format, and sagkit's own columns survive the files that other tools write."""

import json

import pandas as pd
import pytest
from datasets import Dataset, DatasetDict

import sagkit
from sagkit import SagkitError, load_data
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.judgements import JudgedDraft, Judgement, judgement_columns
from sagkit.data.schema.record import record_of, with_record
from sagkit.data.schema.rows import rows_of, with_columns

SOURCES = ['def f(edge):\n    """Say "hi"."""\n    cost, source, target, x = edge\n', "add a, b; then | c", "007"]
WRITERS = {
    "rows.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "rows.json": lambda frame, path: frame.to_json(path, orient="records"),
    "rows.csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";"),
    "rows.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "rows.parquet": lambda frame, path: frame.to_parquet(path),
    "dumped.jsonl": lambda frame, path: write_lines(path, frame.to_dict("records")),
}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pairs_of(rows):
    return [(row["source"], row["target"], row["references"]) for row in rows_of(rows)]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("column", ["source", "code", "prompt"])
def test_a_table_of_sources_alone_loads(tmp_path, name, column):
    WRITERS[name](pd.DataFrame({column: SOURCES}), tmp_path / name)
    data = load_data(tmp_path / name, source_column="code" if column == "code" else "source")
    assert pairs_of(data["train"]) == [(source, "", [""]) for source in SOURCES]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("columns", [("source", "target"), ("prompt", "completion"), ("ask", "code")])
def test_some_targets_may_be_null(tmp_path, capsys, name, columns):
    WRITERS[name](
        pd.DataFrame(dict(zip(columns, [SOURCES, [float("nan"), "b()", None]], strict=True))), tmp_path / name
    )
    options = {"source_column": "ask", "target_column": "code"} if "ask" in columns else {}
    assert list(load_data(tmp_path / name, **options)["train"]["target"]) == ["", "b()", ""]
    assert "2 of 3 row(s) have no answer" in (said := capsys.readouterr().err) and "--target-column" not in said


@pytest.mark.parametrize("split", ["train", "validation", "test"])
@pytest.mark.parametrize("name", ["target", "code", "pair.code"])
def test_any_one_split_may_lack_the_column(tmp_path, split, name):
    for own in ("train", "validation", "test"):
        answer = {"pair": {"code": "x"}} if name == "pair.code" else {name: "x"}
        write_lines(
            tmp_path / f"{own}.jsonl", [{"source": own, "pair": {"other": 1}} | ({} if own == split else answer)]
        )
    data = load_data(tmp_path, target_column=name)
    assert [own for own, rows in data.items() if rows[0]["target"] != "x"] == [split]


@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "add"},
        {"prompt": [{"role": "user", "content": "add"}], "completion": []},
        {"prompt": "add", "level": 3},
        {"docstring_tokens": ["add"]},
        {"source": "add", "target": []},
        {"source": "add", "references": []},
    ],
)
def test_other_layouts_may_lack_answers(row):
    assert pairs_of(load_data(Dataset.from_list([row]))["train"]) == [("add", "", [""])]


@pytest.mark.parametrize("more", [{}, {"references": ["a()"]}, {"target": "a()"}])
def test_a_named_column_must_be_there(tmp_path, more):
    file = write_lines(tmp_path / "rows.jsonl", [{"source": "a", "code": "a()"} | more])
    with pytest.raises(SagkitError, match=r"rows\.jsonl has no column 'cdoe'.*'code'.*--target-column"):
        load_data(file, target_column="cdoe")


@pytest.mark.parametrize(
    "rows",
    [
        [{"id": 1, "source": "a", "tests": ["assert 1"], "code": "a()"}],
        [{"prompt": "a", "code": "a()"}],
        [{"source": "a", "target": "a()", "url": "u"}, {"source": "b", "code": "b()", "url": "u"}],
    ],
)
def test_a_column_that_may_hold_the_answers_is_named(tmp_path, capsys, rows):
    load_data(write_lines(tmp_path / "rows.jsonl", rows))
    said = capsys.readouterr().err
    assert said.startswith("warning") and "one of ['code'], name it with --target-column" in said


def test_a_forgotten_column_can_still_be_named_after_saving(tmp_path):
    sagkit.save_data(load_data(Dataset.from_list([{"source": "a", "code": "a()"}])), tmp_path / "saved")
    assert pairs_of(load_data(tmp_path / "saved", target_column="code")["train"]) == [("a", "a()", ["a()"])]


@pytest.mark.parametrize("files", [["a.py"], ["package.json", "lib/a.js", "lib/b.js"], ["src/main/java/com/x/A.java"]])
def test_source_files_point_to_extract(tmp_path, files):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('{"name": "x"}')
    for path in (tmp_path, tmp_path / files[-1]):
        with pytest.raises(SagkitError, match=f"sagkit data extract {path} -o"):
            load_data(path)


def test_a_dataset_with_a_script_keeps_its_own_error(tmp_path):
    (tmp_path / "prepare.py").write_text("pass")
    write_lines(tmp_path / "train.jsonl", [{"ask": "a"}])
    with pytest.raises(SagkitError, match="no column 'source'") as error:
        load_data(tmp_path)
    assert "extract" not in str(error.value)


@pytest.mark.parametrize("language", ["python", "cpp:python"])
def test_naming_the_target_language_keeps_that_of_extracted_sources(tmp_path, language):
    sources = with_record(load_data(Dataset.from_list([{"source": "int f();"}])), {"source_language": "cpp"})
    sagkit.save_data(sources, tmp_path / "sources")
    record = record_of(load_data(tmp_path / "sources", language=language))
    assert (record["source_language"], record["target_language"]) == ("cpp", "python")
    assert sagkit.audit(sources, language=language)["language"] == "python"
    assert "language:python" in sagkit.score(["x"], ["x"], language=language)["signature"]


def test_another_source_language_than_the_recorded_one_gets_a_warning(splits, capsys):
    load_data(with_record(splits(train=[("int f();", "")]), {"source_language": "cpp"}), language="java:python")
    assert "records its sources as cpp, and --language says java" in capsys.readouterr().err


@pytest.fixture(scope="module")
def judged(splits):
    """Rows with every column that sagkit's transforms write, with nulls, and with texts that are hard to quote."""
    rows = [("add one", "f(a, 'x')"), ("add two", 'g(b, "x")\n'), ("add three", "")]
    rows = sagkit.Review()(sagkit.Rag()(splits(train=rows)))["train"]
    passed, failed = (
        Judgement("passed", "8 tests"),
        Judgement("failed", "1 test", "timeout", 'it\'s "slow"', "array([1 2])"),
    )
    drafts = [JudgedDraft("def f():\n\treturn '\\' ", "None", passed), JudgedDraft("é" * 99, "m", failed)]
    columns = {
        "references": [["f(a, 'x')", "f(a)"], ['g(b, "x")\n'], [""]],
        "draft_model": ["007", "m", None],
        "draft_cut": [True, False, None],
        "draft_basis": [["own", "12ab"], [], None],
        "target_model": ["m", None, None],
        "reference_verdicts": [[None, "passed"], ["failed"], None],
        "judged_drafts": [[draft.as_cell() for draft in drafts], [], None],
        **judgement_columns([failed, passed, None], "draft_"),
        **judgement_columns([passed, None, None], "target_"),
    }
    return with_columns(rows, columns)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.jsonl", Dataset.to_json),
        ("a.csv", Dataset.to_csv),
        ("a.parquet", Dataset.to_parquet),
        ("lists.csv", lambda rows, path: pd.DataFrame(rows.to_list()).to_csv(path, index=False)),
        *((name, lambda rows, path: WRITERS[path.name](rows.to_pandas(), path)) for name in list(WRITERS)[:-1]),
    ],
)
def test_sagkits_columns_survive_other_tools(judged, tmp_path, name, write):
    write(judged, tmp_path / name)
    assert rows_of(load_data(tmp_path / name)["train"]) == rows_of(judged)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"judged_drafts": [{"verdict": "passed"}]}, "each of judged_drafts needs its code"),
        ({"judged_drafts": "passed"}, "judged_drafts must be a list"),
        ({"draft_labels": "[1 0 1 ... 1 1 0]"}, "draft_labels must be a list"),
    ],
)
def test_a_damaged_cell_names_its_row(tmp_path, cell, message):
    with pytest.raises(SagkitError, match=f"line 2: {message}"):
        load_data(write_lines(tmp_path / "rows.jsonl", [{"source": "a"}, {"source": "b"} | cell]))


@pytest.mark.parametrize("value", [["a b", "c"], [(1, 2), {"a": [-1.5, None]}], ["1 2\n3"], [[], {}]])
def test_a_list_as_python_prints_it_is_not_taken_for_numpys(value):
    assert listed_cell(repr(value)) == value


@pytest.mark.parametrize("order", [1, -1])
def test_a_test_among_lists_of_tests_stays_code(tmp_path, order):
    rows = [{"source": "a", "tests": ["assert f()"]}, {"source": "b", "tests": "assert g()"}][::order]
    tests = load_data(write_lines(tmp_path / "rows.jsonl", rows))["train"]["tests"]
    assert list(tests)[::order] == ['["assert f()"]', "assert g()"]


def test_a_dataset_dict_of_sources_loads():
    data = load_data(DatasetDict({split: Dataset.from_dict({"source": [split]}) for split in ("train", "dev")}))
    assert pairs_of(data["validation"]) == [("dev", "", [""])]
