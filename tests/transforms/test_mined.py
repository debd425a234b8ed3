import csv
import json
import random

import pytest

from sagkit import Mined, Rag, SagkitError, load_data, save_data
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.schema.record import record_of

ROWS = [
    (0.99, 7, "a test question", "x = 1"),
    (0.98, 8, "a validation question", "x = 2"),
    (0.97, 20, "Held  Out", "x = 3"),
    (0.96, 21, "its answer", 'print( "secret" )'),
    (0.95, 22, "python 2", "print x"),
    (0.94, 23, "Curated", "pass"),
    (0.93, 24, "nothing", " "),
    (0.9, 30, "first", "None"),
    (0.9, 31, "First", "None"),
    (0.9, 32, "second", "  y = 7"),
    (0.5, 33, "third", "NaN"),
    (0.1, 34, "fourth", "None"),
]
KEYS = ("prob", "question_id", "intent", "snippet")
RECORDS = [
    {**dict(zip(KEYS, row, strict=True)), "parent_answer_post_id": 1, "id": "a"} for row in ROWS[10:] + ROWS[:10]
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def data(splits):
    return splits(
        train=[("curated", "pass", "1")], validation=[("v", "v", "8")], test=[("held out", "print('secret')", "7")]
    )


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mined[1].jsonl").write_text(LINES)
    return tmp_path / "mined[1].jsonl"


def test_top_counts_rows_kept_and_each_drop_has_its_reason(data, file, tmp_path):
    save_data(Mined(file=file, top=3)(data), tmp_path / "out")
    result = load_data(tmp_path / "out")
    train = result["train"][:]
    assert train["target"] == ["pass", "None", "  y = 7", "NaN"]
    assert (train["group"], train["prob"]) == (["1", "30", "32", "33"], [None, 0.9, 0.9, 0.5])
    assert train["references"] == [[target] for target in train["target"]]
    assert len(set(train["id"])) == 4
    assert result["test"].remove_columns("prob")[:] == data["test"][:]
    [step] = record_of(result)["steps"]
    assert step["dropped"] == {
        "held_out_question": 3,
        "held_out_snippet": 1,
        "duplicate": 2,
        "unparsable": 1,
        "blank": 1,
    }
    assert step["settings"] == {"file": file.name, "top": 3, "min_probability": None}


def test_a_held_out_answer_is_known_in_any_spelling(data, file):
    snippets = ["print(('secret'))", "print('secret')  # the answer", "print('Secret')"]
    rows = [{"prob": 0.5, "question_id": 99, "intent": "q", "snippet": snippet} for snippet in snippets]
    file.write_text("\n".join(map(json.dumps, rows)))
    assert list(Mined(file=file, top=1)(data)["train"]["target"]) == ["pass", "print('Secret')"]


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"min_probability": 0.5}, 3),
        ({"min_probability": 0.5, "top": 1}, 1),
        ({"top": 9}, 4),
        ({"min_probability": 1}, 0),
    ],
)
def test_a_probability_or_the_files_end_also_stops_it(data, file, settings, count):
    assert len(Mined(file=file, **settings)(data)["train"]) == 1 + count


def test_it_reads_on_when_most_rows_are_dropped(data, file):
    chance = random.Random(0)
    rows = [
        {
            "prob": round(chance.random(), 2),
            "question_id": 99,
            "intent": "q",
            "snippet": "(" if n % 1000 else f"x = {n}",
        }
        for n in range(12_000)
    ]
    file.write_text("\n".join(map(json.dumps, rows)))
    expected = [row["snippet"] for row in sorted(rows, key=lambda row: -row["prob"]) if row["snippet"] != "("]
    assert Mined(file=file, top=10)(data)["train"][1:]["target"] == expected[:10]


def test_other_ways_of_saving_the_file_give_the_same_rows(data, file, tmp_path):
    (tmp_path / "windows.jsonl").write_bytes(("\ufeff" + LINES.replace("\n", "\r\n\r\n")).encode())
    (tmp_path / "array.json").write_text(json.dumps(RECORDS, indent=1))
    (tmp_path / "capitals.jsonl").write_text(LINES.replace('"prob"', '"Prob"'))
    (tmp_path / "floats.jsonl").write_text(LINES.replace(": 7,", ': "7.0",').replace(": 8,", ": 8.0,"))
    with (tmp_path / "sheet.csv").open("w", newline="") as sheet:
        csv.writer(sheet, delimiter=";").writerows([RECORDS[0], *(record.values() for record in RECORDS)])
    expected = Mined(file=file, top=3)(data)["train"][:]
    for name in ("windows.jsonl", "array.json", "capitals.jsonl", "floats.jsonl", "sheet.csv"):
        assert Mined(file=tmp_path / name, top=3)(data)["train"][:] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (LINES[:-9], "line 12: broken JSON"),
        (LINES.replace('"prob": 0.1,', ""), "line 2: 'prob' must be a number"),
        (LINES.replace("0.1,", "10,"), "line 2: 'prob' must be a number from 0 to 1"),
        (LINES.replace('"fourth"', "null"), "line 2 has no 'intent'"),
        ('{"source": "a", "target": "b"}', "has no 'question_id'"),
    ],
)
@pytest.mark.parametrize("settings", [{"top": 1}, {"min_probability": 0.8}])
def test_a_bad_line_is_named_wherever_it_ranks(data, file, text, message, settings):
    file.write_text(text)
    with pytest.raises(SagkitError, match=message):
        Mined(file=file, **settings)(data)


def test_mistakes(data, file):
    with pytest.raises(SagkitError, match=r"mined\.top=N"):
        Mined(file=file)
    with pytest.raises(SagkitError, match=r"no mined file.*datasets/neulab/conala/resolve/\w+/data/conala-mined.json"):
        Mined(file=file.with_name("other"), top=1)(data)
    with pytest.raises(SagkitError, match="Put mined before"):
        Mined(file=file, top=1)(Rag()(data))


def test_the_catalogues_file_is_downloaded_once_and_serves_both_uses(data, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path))
    monkeypatch.setitem(catalogue()["conala-mined"], "url", f"{server.url}/")
    server.pages["/conala-mined.json"] = (LINES.encode(), {})
    assert Mined(top=1)(data)["train"][1]["source"] == "first"
    whole = load_data("conala-mined")["train"]
    assert list(whole["target"]) == [record["snippet"] for record in RECORDS]
    assert whole[1] == {
        **{"id": "train-1", "source": "fourth", "target": "None", "references": ["None"]},
        **{"group": "34", "prob": 0.1},
    }
    assert len(server.requests) == 1
