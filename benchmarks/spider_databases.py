"""Build SQLite databases of synthetic rows from Spider's schemas, for use without its real databases.

    python benchmarks/spider_databases.py dev.json tables.json -o spider

The folder gets Spider's own layout: `database/NAME/NAME.sqlite`, and the questions as `questions.json`. Cells are
drawn from the constants that the queries compare each column with, so that most queries return rows. Scores on these
files are not Spider's.
"""

import argparse
import json
import random
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

ROWS = 60
COMPARISON = re.compile(
    r"""(\w+)\s*(?:[<>!]?=|[<>]|LIKE|BETWEEN)\s*(?:"([^"]*)"|'([^']*)'|(-?[\d.]+)\b)""", re.IGNORECASE
)


def constants(queries: list[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for query in queries:
        for column, *values in COMPARISON.findall(query):
            found[column.lower()].append("".join(values).strip("%"))
    return found


def cell(name: str, kind: str, known: list[str], rng: random.Random) -> object:
    if known and rng.random() < 0.7:
        value = rng.choice(known)
        return float(value) + rng.choice((-1, 0, 0, 1)) if re.fullmatch(r"-?\d+(\.\d+)?", value) else value
    return rng.randrange(1, 100) if kind == "number" else f"{name} {rng.randrange(ROWS // 2)}"


def fill(path: Path, schema: dict[str, Any], queries: list[str]) -> None:
    rng, known, columns = random.Random(0), constants(queries), schema["column_names_original"]
    cells = []
    for number, ((_, name), kind) in enumerate(zip(columns, schema["column_types"], strict=True)):
        drawn = [cell(name, kind, known[name.lower()], rng) for _ in range(ROWS)]
        if number in schema["primary_keys"]:  # A duplicate key is replaced by a new one.
            drawn = [100 + row if value in drawn[:row] else value for row, value in enumerate(drawn)]
        cells.append(drawn)
    for child, parent in schema["foreign_keys"]:
        cells[child] = rng.choices(cells[parent], k=ROWS)
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database, database:
        for number, table in enumerate(schema["table_names_original"]):
            if table.startswith("sqlite_"):
                continue
            places = [place for place, (owner, _) in enumerate(columns) if owner == number]
            headings = ", ".join(f'"{columns[place][1]}" NUMERIC' for place in places)
            database.execute(f'CREATE TABLE "{table}" ({headings})')
            rows = zip(*(cells[place] for place in places), strict=True)
            database.executemany(f'INSERT INTO "{table}" VALUES ({", ".join("?" * len(places))})', rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    given = parser.parse_args()
    questions = json.loads(given.questions.read_bytes())
    for schema in json.loads(given.tables.read_bytes()):
        name = schema["db_id"]
        if queries := [row["query"] for row in questions if row["db_id"] == name]:
            fill(given.output / "database" / name / f"{name}.sqlite", schema, queries)
    (given.output / "questions.json").write_bytes(given.questions.read_bytes())
