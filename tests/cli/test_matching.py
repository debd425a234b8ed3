"""Predictions meet their own references, or it is an error."""

import json

import pytest

TABLE = {
    "source": ["one", "two", "three"],
    "prediction": ["a = 1", "b = 0", "c = 3"],
    "target": ["a = 1", "b = 2", "c = 3"],
}
ROWS = [dict(zip(TABLE, values, strict=True)) for values in zip(*TABLE.values(), strict=True)]


def only(*keys):
    return [{key: row[key] for key in keys} for row in ROWS]


@pytest.fixture
def scored(cli, tmp_path):
    def run(files, *flags):
        for name, rows in files.items():
            (tmp_path / name).write_text(rows if isinstance(rows, str) else "".join(json.dumps(r) + "\n" for r in rows))
        first, *others = files
        return cli("score", "--json", "--predictions", first, *(f"--references={name}" for name in others), *flags)

    return run


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        ({"p.json": json.dumps(TABLE)}, []),
        ({"p.json": json.dumps({key: dict(enumerate(cells)) for key, cells in TABLE.items()})}, []),
        (
            {"p.csv": "prediction,references\n" + "".join(f'{r["prediction"]},"{["x", r["target"]]}"\n' for r in ROWS)},
            [],
        ),
        (
            {"p.jsonl": [{"made": row["prediction"], "gold": row["target"]} for row in ROWS]},
            ["--prediction-column=made", "--reference-column=gold"],
        ),
        ({"p.jsonl": only("source", "prediction")[::-1], "r.jsonl": only("source", "target")}, []),
        ({"p.txt": "2\tc = 3\n0\ta = 1\n1\tb = 0\n", "r.txt": "0\ta = 1\n1\tb = 2\n2\tc = 3\n"}, []),
    ],
)
def test_files_as_people_save_them(scored, files, flags):
    result = json.loads(scored(files, *flags).stdout)
    assert (result["rows"], result["exact_match"]) == (3, pytest.approx(200 / 3))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"p.jsonl": [row | {"id": 1} for row in ROWS]}, "line 2 repeats the id"),
        ({"p.jsonl": [*ROWS, {"prediction": "", "target": ""}]}, "line 4"),
        ({"p.json": json.dumps(TABLE | {"target": ["a = 1"]})}, "unequal lengths"),
        ({"p.jsonl": [{"made": "a", "target": "a"}]}, "--prediction-column"),
        ({"p.jsonl": [ROWS[1], ROWS[1], ROWS[2]], "r.jsonl": ROWS}, "out of order"),
    ],
)
def test_doubt_is_an_error(scored, files, message):
    done = scored(files)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
