"""The synthetic demo dataset, in which templates turn a request about a list into a Python function.

The vocabulary is small enough for a tiny model to learn in minutes. Scores on it say that the pipeline
works, and nothing about real code.
"""

import random
import tomllib
from importlib.resources import files
from typing import Any

from datasets import DatasetDict

from sagkit.data.schema.columns import Columns, RawRow
from sagkit.data.schema.record import with_record
from sagkit.data.schema.validation import build_data

DEMO = "demo"


def _pair(task: dict[str, Any], rng: random.Random) -> tuple[str, str]:
    name = rng.choice(task["names"])
    steps = [*rng.sample(task["steps"], rng.choice(task["step_counts"])), rng.choice(task["results"])]
    words, lines = [], []
    for step in steps:
        slots = {"name": name, "n": rng.choice(task["numbers"])}
        words.append(rng.choice(step["says"]).format(**slots))
        lines.append(step["code"].format(**slots))
    return f"given {name}, {', '.join(words)}", "\n    ".join([f"def solve({name}):", *lines])


def demo_data() -> DatasetDict:
    """The same rows on every call. No program occurs twice, so held-out ones cannot be looked up."""
    task = tomllib.loads(files("sagkit.data.catalogue").joinpath("synthetic.toml").read_text("utf-8"))
    rng = random.Random(task["seed"])
    sources: dict[str, str] = {}
    while len(sources) < sum(task["rows"].values()):
        source, target = _pair(task, rng)
        sources.setdefault(target, source)
    # Short programs run out first, so without a shuffle the last split would get only long ones.
    records = [RawRow(DEMO, {"source": source, "target": target}) for target, source in sources.items()]
    rng.shuffle(records)
    splits = {split: [records.pop() for _ in range(size)] for split, size in task["rows"].items()}
    record = {"name": DEMO, "synthetic": True, "source_language": "english", "target_language": "python"}
    return with_record(build_data(splits, Columns(), DEMO), record)
