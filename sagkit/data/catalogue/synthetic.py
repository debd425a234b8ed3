"""The synthetic demo datasets, in which templates turn a request about a list into a Python function.

The vocabulary is small enough for a tiny model to learn in minutes. Scores on it say that the pipeline
works, and nothing about real code.
"""

import random
import tomllib
from contextlib import suppress
from importlib.resources import files
from typing import Any

from datasets import DatasetDict

from sagkit.data.schema.columns import Columns, RawRow
from sagkit.data.schema.record import with_record
from sagkit.data.schema.validation import build_data

DEMO, UNLABELLED_DEMO = DEMOS = "demo", "demo-unlabelled"


def _pair(task: dict[str, Any], rng: random.Random) -> tuple[str, str]:
    name = rng.choice(task["names"])
    steps = [*rng.sample(task["steps"], rng.choice(task["step_counts"])), rng.choice(task["results"])]
    words, lines = [], []
    for step in steps:
        slots = {"name": name, "n": rng.choice(task["numbers"])}
        words.append(rng.choice(step["says"]).format(**slots))
        lines.append(step["code"].format(**slots))
    return f"given {name}, {', '.join(words)}", "\n    ".join([f"def solve({name}):", *lines])


def _tests(program: str, task: dict[str, Any], rng: random.Random) -> list[str]:
    """Assertions on lists for which the program gives different results. Only sagkit's own templates are run here."""
    exec(program, names := dict[str, Any]())
    tests: dict[str, str] = {}
    for _ in range(task["tries"]):
        values = [rng.randint(*task["values"]) for _ in range(rng.randint(*task["lengths"]))]
        with suppress(ValueError):  # The largest of no numbers.
            tests.setdefault(result := repr(names["solve"](values)), f"assert solve({values}) == {result}")
        if len(tests) == task["tests"]:
            return list(tests.values())
    return []


def _unlabelled_splits(task: dict[str, Any]) -> dict[str, list[RawRow]]:
    """Every row has tests, and only the first training rows have an answer."""
    rng, own, rows = random.Random(task["seed"]), task["unlabelled"], dict[str, dict[str, Any]]()
    while len(rows) < sum(own["rows"].values()):
        source, target = _pair(task | own, rng)
        if target not in rows and (tests := _tests(target, own, rng)):
            rows[target] = {"source": source, "target": target, "tests": tests}
    listed = rng.sample(list(rows.values()), len(rows))
    splits = {split: [listed.pop() for _ in range(size)] for split, size in own["rows"].items()}
    for row in splits["train"][own["labelled"] :]:
        row["target"] = ""
    return {split: [RawRow(UNLABELLED_DEMO, row) for row in listed] for split, listed in splits.items()}


def _labelled_splits(task: dict[str, Any]) -> dict[str, list[RawRow]]:
    rng = random.Random(task["seed"])
    sources: dict[str, str] = {}
    while len(sources) < sum(task["rows"].values()):
        source, target = _pair(task, rng)
        sources.setdefault(target, source)
    # Short programs run out first, so without a shuffle the last split would get only long ones.
    records = [RawRow(DEMO, {"source": source, "target": target}) for target, source in sources.items()]
    rng.shuffle(records)
    return {split: [records.pop() for _ in range(size)] for split, size in task["rows"].items()}


def demo_data(name: str = DEMO) -> DatasetDict:
    """The same rows on every call. No program occurs twice, so held-out ones cannot be looked up."""
    task = tomllib.loads(files("sagkit.data.catalogue").joinpath("synthetic.toml").read_text("utf-8"))
    splits = _labelled_splits(task) if name == DEMO else _unlabelled_splits(task)
    record = {"name": name, "synthetic": True, "source_language": "english", "target_language": "python"}
    return with_record(build_data(splits, Columns(), name), record)
