"""Spider's and BIRD's files, as they come."""

import json
import sqlite3
from contextlib import closing

import pytest

import sagkit
from sagkit import SagkitError
from sagkit.data.readers.formats import read_inputs

TEMPLATE = r"{schema}\n{question}"
TOWN = 'people(name, "age in years")\nadults(name)'
ROWS = [
    {"db_id": "town", "question": "Who is there?", "query": "SELECT name FROM people", "sql": {"from": [1]}},
    {"db_id": "town", "question": "List the names.", "query": "select name  from people", "sql": {"from": [1]}},
    {"db_id": "zoo", "question": "How many?", "query": "SELECT count(*) FROM animals", "sql": {"from": [2]}},
]


@pytest.fixture
def spider(tmp_path):
    for name, tables in {
        "town": "CREATE TABLE people(name, [age in years]); CREATE VIEW adults AS SELECT name FROM people",
        "zoo": "CREATE TABLE animals(id INTEGER PRIMARY KEY AUTOINCREMENT)",
    }.items():
        (folder := tmp_path / "database" / name).mkdir(parents=True)
        with closing(sqlite3.connect(folder / f"{name}.sqlite")) as database:
            database.executescript(tables)
    (tmp_path / "questions.json").write_text(json.dumps(ROWS))
    return tmp_path / "questions.json"


def test_their_columns_need_no_flag(spider):
    (bird := spider.with_name("bird.csv")).write_text("Questions\n\nDb Id;Question;SQL\nzoo;How many?;SELECT 1\n")
    rows = [sagkit.load_data(file)["train"][-1] for file in (spider, bird)]
    assert [(row["source"], row["target"]) for row in rows] == [
        ("How many?", "SELECT count(*) FROM animals"),
        ("How many?", "SELECT 1"),
    ]


def test_a_template_shows_the_tables_in_files_saved_data_and_inputs(spider, tmp_path_factory):
    expected = [f"{TOWN}\nWho is there?", f"{TOWN}\nList the names.", "animals(id)\nHow many?"]
    assert list(sagkit.load_data(spider, source_template=TEMPLATE)["train"]["source"]) == expected
    assert [row["source"] for row in read_inputs(spider, source_template=TEMPLATE)] == expected
    sagkit.save_data(sagkit.load_data(spider), saved := tmp_path_factory.mktemp("elsewhere") / "saved")
    assert list(sagkit.load_data(saved, source_template=r"{schema}\n{source}")["train"]["source"]) == expected


def test_a_schema_column_wins_and_a_bad_database_is_named(spider):
    def source(**row):
        spider.write_text(json.dumps([ROWS[0] | row]))
        return sagkit.load_data(spider, source_template=TEMPLATE)["train"][0]["source"]

    assert source(Schema="mine") == "mine\nWho is there?"
    assert source(db_id=" town ") == f"{TOWN}\nWho is there?"
    spider.with_name("text.db").write_text("not a database" * 20)
    spider.with_name("empty.db").touch()
    for name, cause in {"gone": "no 'gone'", None: "needs its", "text": "cannot read", "empty": "no tables"}.items():
        with pytest.raises(SagkitError, match=f"row 1: .*{cause}"):
            source(db_id=name)


def test_grouping_by_a_column_leaves_it_its_other_job(spider):
    by_database = sagkit.load_data(spider, group_column="db_id")["train"]
    assert list(by_database["group"]) == list(by_database["db_id"]) == ["town", "town", "zoo"]
    by_query = sagkit.load_data(spider, group_column="query")["train"]
    first, second, third = by_query["group"]
    assert first == second != third and list(by_query["target"]) == [row["query"] for row in ROWS]


def test_a_prompt_that_the_file_brings_wins_over_its_question(spider):
    spider.write_text(json.dumps([ROWS[0] | {"prompt": "Write SQL: who?", "completion": "SELECT 1"}]))
    [row] = sagkit.load_data(spider)["train"]
    assert (row["source"], row["target"]) == ("Write SQL: who?", "SELECT 1")
