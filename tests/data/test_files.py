import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagkit import SagkitError, load_data
from sagkit.data.readers.formats import read_inputs
from sagkit.data.schema import text as text_module

PAIRS = [
    ("nothing", "None"),
    ("not a number", "NaN"),
    ("bond, james; bond", "007"),
    ("indent\tit", '    if x:\n\n\tprint("é; ü, ☃")\n'),
    ("separators", "a\u2028b\x0cc|d"),
]
ROWS = [{"source": source, "target": target} for source, target in PAIRS]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def delimited(separator=",", header=("source", "target"), pairs=PAIRS, end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows([header, *pairs])
    return text.getvalue()


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_data(folder / name, **options)["train"]


def pairs_of(rows):
    return [(row["source"], row["target"]) for row in rows]


SAVED = {
    "clean.jsonl": JSONL,
    "bom-crlf.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n"),
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n  \n"),
    "UPPER.JSONL": JSONL.replace('"source"', '"Source"').replace('"target"', '"TARGET"'),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "lines.json": JSONL,
    "array.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "powershell.jsonl": JSONL.replace("\n", "\r\n").encode("utf-16"),
    "big-endian.jsonl.gz": gzip.compress(("\ufeff" + JSONL).encode("utf-16-be")),
    "unicode-text.tsv": delimited("\t", end="\r\n").encode("utf-16"),
    "clean.csv": delimited(),
    "semicolon.csv": delimited(";"),
    "pipe.csv": delimited("|"),
    "tab.tsv": delimited("\t"),
    "excel.csv": "\ufeff" + delimited(end="\r\n"),
    "all-crlf.csv": delimited().replace("\n", "\r\n"),
    "old-mac.csv": delimited().replace("\n", "\r"),
    "sep-line.csv": "sep=;\n" + delimited(";"),
    "title.csv": "My pairs, March\nsource\n,\n" + delimited(),
    "empty-rows.csv": delimited(pairs=[PAIRS[0], (), ("", ""), *PAIRS[1:], ("", "")]),
    "case.csv": delimited(header=(" Source", "TARGET ")),
    "spare-columns.csv": delimited(header=("", "source", "target", ""), pairs=[("", *pair, "") for pair in PAIRS]),
    "joined.csv": delimited(pairs=PAIRS[:2]) + delimited(pairs=PAIRS[2:]),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_read_alike(tmp_path, name):
    rows = read(tmp_path, name, SAVED[name])
    assert pairs_of(rows) == PAIRS
    assert rows.column_names == ["id", "source", "target", "references", "group"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["é", "café", "€5", "naïve \u201cx\u201d", "ß", "½ °C", "ÀÉÎ"])
def test_short_texts_are_read_in_each_encoding(tmp_path, encoding, word):
    assert pairs_of(read(tmp_path, "a.csv", f"source,target\n{word},b\n".encode(encoding))) == [(word, "b")]


@pytest.mark.parametrize("between", [b",b\n", b" "])
@pytest.mark.parametrize("word", ["é", "\u201cx\u201d"])
def test_a_file_that_mixes_encodings_is_refused(tmp_path, word, between):
    with pytest.raises(SagkitError, match=f"mix encodings: it has UTF-8, but line {2 + between.count(10)} is not"):
        read(tmp_path, "a.csv", b"source,target\n" + word.encode() + between + "é,b\n".encode("cp1252"))


def test_parquet(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows.parquet")
    assert pairs_of(load_data(tmp_path / "rows.parquet")["train"]) == PAIRS


def test_a_space_after_each_separator_is_not_code(tmp_path):
    assert pairs_of(read(tmp_path, "typed.csv", 'source, target\nadd, "f(a, b)"\n')) == [("add", "f(a, b)")]


def test_a_carriage_return_of_the_code_itself_stays(tmp_path):
    assert read(tmp_path, "mixed.csv", 'source,target\na,"x\r\ny"\n')[0]["target"] == "x\r\ny"


CELL = st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1).filter(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_csv(tmp_path_factory, pairs, separator):
    assert pairs_of(read(tmp_path_factory.getbasetemp(), "any.csv", delimited(separator, pairs=pairs))) == pairs


GOOD = '{"source": "a", "target": "b"}\n'
BAD = [
    ("empty.jsonl", "", "empty.jsonl is empty"),
    ("blank.csv", "\ufeff\r\n", "blank.csv is empty"),
    ("header.csv", "source,target\n", "no rows"),
    ("none.json", "[]", "no rows"),
    ("other.csv", "intent;snippet\na;b\n", r"no column 'source'.*\['intent', 'snippet'\].*--source-column"),
    ("other.jsonl", '{"code": "a", "target": "b"}', "no column 'source'.*--source-column"),
    ("broken.jsonl", GOOD + '{"source": "a", "target": "b"\n' + GOOD, "line 2: broken JSON"),
    ("broken.json", '[\n{"source": "a",\n oops}]', "line 3: broken JSON"),
    ("missing.jsonl", GOOD + '\n{"target": "a"}', "line 3 has no 'source'"),
    ("number.jsonl", '{"source": "a", "target": 7}', "line 1: 'target' must be text"),
    ("scalar.jsonl", GOOD + "3\n", "line 2 is not an object"),
    ("twice.jsonl", '{"source": "a", "target": "b", "target": "c"}', "'target' occurs twice"),
    ("surrogate.jsonl", '{"source": "a", "target": "\\ud800"}', "not Unicode"),
    ("splits.json", json.dumps({"train": ROWS, "test": ROWS}), "one file for each split"),
    ("ids.jsonl", '{"id": 1, "source": "a", "target": "b"}\n' * 2, "line 2 repeats the id '1'"),
    ("references.csv", "source,target,references\na,b,c\n", "references must be a list"),
    ("masks.csv", "source,target,draft,mask_spans\na,b,c,all\n", "mask_spans must be a list"),
    ("masks.jsonl", '{"source": "a", "target": "b", "draft": "c", "mask_spans": [[0, 2]]}', "inside the draft"),
    ("deep.json", "[" * 100_000, "nested deeper than 32"),
    ("nested.jsonl", '{"source": "a", "target": "b", "x": ' + "[" * 40 + "]" * 40 + "}", "nested deeper than 32"),
    ("long.jsonl", json.dumps({"source": "a", "target": "b" * 1_000_001}), "limit of 1,000,000"),
    ("ragged.csv", "source,target\na,b\nc,f(x, y)\n", "line 3 has 3 cell"),
    ("short.csv", 'source,target\n"a\nb",c\nd\n', "line 4 has 1 cell"),
    ("quote.csv", 'source,target\na,"b\nc,d\n', "line 2: broken quoting"),
    ("twice.csv", "source,target,target\na,b,c\n", "names a column twice"),
    ("cases.csv", "Source,SOURCE,target\na,b,c\n", "could each be 'source'"),
    ("image.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not text"),
    ("database.jsonl", b"SQLite format 3\0\x10\0\x01\x01", "is not text"),
    ("bytes.csv", bytes(range(128, 256)), "is not text"),
    ("unmarked.csv", "source,target\na,b\n".encode("utf-16-le"), "UTF-16 with a byte order mark"),
    ("cut.parquet", b"PAR1", "not a whole Parquet file"),
    ("cut.jsonl.gz", gzip.compress(JSONL.encode())[:30], "Cannot read"),
    ("sheet.xlsx", b"PK", "not a format that sagkit reads"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[case[0] for case in BAD])
def test_bad_files_are_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(SagkitError, match=message) as error:
        read(tmp_path, name, content)
    assert name in str(error.value)


def test_the_size_limit_counts_unzipped_text(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "MAX_FILE_BYTES", 1000)
    with pytest.raises(SagkitError, match="over the limit"):
        read(tmp_path, "big.jsonl.gz", gzip.compress(GOOD.encode() * 100))


def test_own_columns_are_renamed_and_others_pass_through(tmp_path):
    rows = [
        {"q": "a", "code": "b", "problem": 7, "source": "web", "votes": 3, "odd": 1, "references": ["c"]},
        {"q": "d", "code": "e", "problem": 7, "source": "book", "odd": {}},
    ]
    data = read(tmp_path, "own.json", json.dumps(rows), source_column="q", target_column="code", group_column="problem")
    assert data[:] == {
        "id": ["train-0", "train-1"],
        "source": ["a", "d"],
        "target": ["b", "e"],
        "references": [["b", "c"], ["e"]],
        "group": ["7", "7"],
        "original_source": ["web", "book"],
        "votes": [3, None],
        "odd": ["1", "{}"],
    }


def test_groups_that_pandas_made_floats_are_the_same_groups(tmp_path):
    rows = [{"source": str(group), "target": "x", "group": group} for group in (12, 12.0, " 12", float("nan"), None)]
    groups = list(read(tmp_path, "groups.json", json.dumps(rows))["group"])
    assert groups[:3] == ["12"] * 3
    assert len(set(groups)) == 3


def test_a_blank_cell_is_kept_and_reported(tmp_path, capsys):
    assert pairs_of(read(tmp_path, "blank.csv", "source,target\na,b\nc,\n")) == [("a", "b"), ("c", "")]
    assert "blank.csv, line 3" in capsys.readouterr().err


def test_a_blank_target_beside_references_is_the_first_of_them(tmp_path):
    [row] = read(tmp_path, "a.jsonl", json.dumps({"source": "a", "target": " ", "references": ["b", "c"]}))
    assert (row["target"], row["references"]) == ("b", ["b", "c"])


@pytest.mark.parametrize(
    ("name", "content"), [("in.txt", "\ufeffa, b\r\n\r\n c\r\n"), ("in.csv", 'Source\n"a, b"\n c\n')]
)
def test_input_to_generate_from_needs_no_target(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert [row["source"] for row in read_inputs(tmp_path / name)] == ["a, b", " c"]
