"""The answers that self-training accepted on `cpp-python`, so that its last training can be repeated with no drafting.

python benchmarks/selftrain_answers.py save runs/selftrain/verified/rounds/3
python benchmarks/selftrain_answers.py load verified [--from FOLDER]
"""

import argparse
import re
from pathlib import Path

from datasets import Dataset, DatasetDict

import sagkit
from sagkit.core.storage import read_json_lines, write_json_lines

ANSWERS, LABELLED = Path(__file__).parent / "results/cpp-python-selftrain-accepted.jsonl", 200


def save(dataset: str) -> None:
    lines = [
        {"id": row["id"], "round": int(drafter[1]) + 1, "answer": row["target"], "check": row["target_check"]}
        for row in sagkit.load_data(dataset)["train"]
        if (drafter := re.search(r"after round (\d+)", row["target_model"] or ""))
    ]
    write_json_lines(ANSWERS, lines)


def load(dataset: str, upstream: str | None) -> None:
    data = sagkit.load_data("cpp-python", from_folder=upstream)
    answers = {line["id"]: line["answer"] for line in read_json_lines(ANSWERS)}
    rows = data["train"].select_columns(["id", "source", "target", "group"]).to_list()
    rows[LABELLED:] = [row | {"target": answers[row["id"]]} for row in rows[LABELLED:] if row["id"] in answers]
    splits = DatasetDict({**data, "train": Dataset.from_list(rows)})
    sagkit.save_data(sagkit.load_data(splits, language="cpp:python"), dataset)
    print(f"Saved {len(rows):,} training rows in {dataset}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "load"])
    parser.add_argument("dataset", help="the round to take the answers from, or the folder to make")
    parser.add_argument("--from", dest="upstream", help="a folder with cpp-python's files")
    options = parser.parse_args()
    if options.action == "save":
        save(options.dataset)
    else:
        load(options.dataset, options.upstream)


if __name__ == "__main__":
    main()
