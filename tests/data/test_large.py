"""Data that is larger than a batch, a block and the memory that a table may take, with those limits set very low."""

import gzip
import json
import random
from pathlib import Path

import datasets
import pyarrow as pa
import pytest

import sagkit
from sagkit.core.errors import SagkitError
from sagkit.data.schema import tables
from sagkit.data.schema.judgements import SourceBatches, rows_by_source
from sagkit.data.schema.rows import batches_of, dataset_of, fingerprint

ROWS = [{"id": n, "source": f"say {n} é", "target": f"print({n})"} for n in range(60)]


def shrink(monkeypatch):
    for name, value in {
        "schema.tables.IN_MEMORY_BYTES": 100,
        "schema.raw_rows.IN_MEMORY_BYTES": 100,
        "schema.raw_rows.ROWS_PER_READ": 3,
        "schema.tables._CHUNK_ROWS": 7,
        "schema.rows.BATCH_ROWS": 2,
        "schema.text.BLOCK_BYTES": 300,
        "schema.text.MAX_FILE_BYTES": 1000,
        "schema.typed_columns.ROWS_PER_READ": 4,
        "readers.formats.ROWS_PER_READ": 5,
    }.items():
        monkeypatch.setattr(f"sagkit.data.{name}", value)


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def with_last(**cells):
    return [*ROWS[:-1], ROWS[-1] | cells]


def chat(system, row):
    turns = {"system": system, "user": row["source"], "assistant": row["target"]}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


FILES = {
    "plain": lines(ROWS).encode(),
    "windows": lines(ROWS).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "a column that starts late": lines(with_last(draft="x", tests=["assert 1"])).encode(),
    "a late float": lines([row | {"stars": 1 if row["id"] < 59 else 0.5} for row in ROWS]).encode(),
    "a late text among lists": lines([row | {"tags": ["a"] if row["id"] < 56 else "b"} for row in ROWS]).encode(),
    "a late field": lines([row | {"meta": {"a": 1} if row["id"] < 59 else {"b": "c"}} for row in ROWS]).encode(),
    "a late list of references": lines(with_last(target=["x = 1", "x=1"])).encode(),
    "a repeated id with another draft": lines([row | {"draft": "x"} for row in [*ROWS, ROWS[0]]]).encode(),
    "one system prompt": lines([chat("Be brief.", row) for row in ROWS]).encode(),
    "a late system prompt": lines([chat("Be brief." + "!" * (row["id"] == 59), row) for row in ROWS]).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_streamed_file_gives_the_rows_and_messages_of_a_whole_one(name, tmp_path, monkeypatch, capsys):
    (file := tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress(FILES[name]))
    whole, messages = sagkit.load_data(file), capsys.readouterr().err
    expected = whole["train"][:], whole["train"].features, fingerprint(whole), messages
    shrink(monkeypatch)
    data = sagkit.load_data(file)
    assert (data["train"][:], data["train"].features, fingerprint(data), capsys.readouterr().err) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(with_last(id=0)), "line 60 repeats the id '0' of .*line 1\\."),
        (lines(with_last(source=None)), "line 60 has no 'source'"),
        (lines(ROWS)[:-9], "line 60: broken JSON .* at line 60,"),
        (lines(ROWS) + "[1]\n", "line 61 is not an object"),
        (lines(with_last(source="x" * 2000)), "has a line that is over the limit"),
    ],
    ids=range(5),
)
def test_a_late_fault_is_named_by_its_line(content, message, tmp_path, monkeypatch):
    shrink(monkeypatch)
    (tmp_path / "rows.jsonl").write_text(content, encoding="utf-8")
    with pytest.raises(SagkitError, match=message):
        sagkit.load_data(tmp_path / "rows.jsonl")


def test_a_large_split_is_several_files_that_both_libraries_read(tmp_path, monkeypatch, splits):
    data = splits(train=[(row["source"], row["target"]) for row in ROWS[:45]], test=[("q", "a")])
    shrink(monkeypatch)
    sagkit.save_data(data, folder := tmp_path / "saved")
    names = ["test.parquet", *(f"train-0000{n}-of-00003.parquet" for n in range(3))]
    assert sorted(file.name for file in folder.glob("*.parquet")) == names
    assert json.loads((folder / "sagkit.json").read_text())["format_version"] == 2
    for loaded in (sagkit.load_data(folder), datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "hf"))):
        assert {split: rows[:] for split, rows in loaded.items()} == {split: rows[:] for split, rows in data.items()}
    (folder / names[3]).write_bytes((folder / names[1]).read_bytes())
    with pytest.raises(SagkitError, match="60 train rows, and was saved with 45"):
        sagkit.load_data(folder)
    (folder / names[2]).unlink()
    with pytest.raises(SagkitError, match=f"{names[2]} is missing"):
        sagkit.load_data(folder)


def test_a_spilled_table_takes_no_memory_and_gives_any_rows():
    before, chunk = pa.total_allocated_bytes(), 2**16
    table = tables.spilled(pa.table({"n": pa.array(range(at, at + chunk))}) for at in range(0, 70 * chunk, chunk))
    assert table.nbytes > tables.IN_MEMORY_BYTES > 100 * (pa.total_allocated_bytes() - before)
    numbers = random.Random(0).choices(range(len(table)), k=500)
    assert tables.take_rows(table, numbers)["n"].to_pylist() == numbers


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_whole_sources_in_the_order_of_their_first_rows(seed):
    texts = random.Random(seed).choices("abcdefgh", k=20)
    rows = dataset_of(pa.table({"source": texts, "draft": texts}))
    by_source = rows_by_source(rows)
    expected = [
        sorted(at for own in by_source[first : first + 3] for at in own) for first in range(0, len(by_source), 3)
    ]
    batches = SourceBatches(rows, together=True)
    assert [numbers.tolist() for numbers, _ in batches.of(batches.spans(3))] == expected


def test_large_rows_make_small_batches_wherever_they_lie(monkeypatch, tmp_path):
    monkeypatch.setattr("sagkit.data.schema.rows.BATCH_BYTES", 10_000)
    cells = [None] * 300 + [[{"code": "x" * 2000}, {"code": "y" * 1000}]] * 30
    rows = [{"source": str(n), "target": "", "nested": cell} for n, cell in enumerate(cells)]
    data = sagkit.load_data(datasets.Dataset.from_list(rows))
    batches = SourceBatches(data["train"], together=True)
    for parts in (list(batches_of(data["train"])), [batch for _, batch in batches.of(batches.spans())]):
        assert [cell for part in parts for cell in part[:]["nested"]] == cells
        assert max(sum(map(bool, part[:]["nested"])) for part in parts) == 3
    sagkit.save_data(data, tmp_path / "saved")
    assert len(list(tmp_path.glob("saved/train-*-of-00002.parquet"))) == 2


def test_a_missing_numbered_file_is_named(tmp_path, capsys):
    for number in (0, 2):
        (tmp_path / f"train-0000{number}-of-00003.jsonl").write_text(lines(ROWS[number : number + 1]), "utf-8")
    assert len(sagkit.load_data(tmp_path)["train"]) == 2
    assert "lacks 1 of the 3 numbered files, such as train-00001-of-00003.jsonl" in capsys.readouterr().err


def test_a_full_cache_is_named(monkeypatch):
    monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(tables, "TemporaryFile", lambda dir: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(SagkitError, match=r"has no room for this data\. Set SAGKIT_CACHE"):
        tables.spilled([pa.table({"n": range(10_000)})])
