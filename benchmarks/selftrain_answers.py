"""Save a self-training experiment's answers, or use the saved ones in place of drafting again.

python benchmarks/selftrain_answers.py save runs/selftrain [--data java-python]
python benchmarks/selftrain_answers.py load accepted [--data java-python] [--from FOLDER]

`save` takes whatever is finished: each arm's test answers, and the answers that the loop accepted.
`load` makes a dataset of those answers, to repeat the last training.
"""

import argparse
import re
from pathlib import Path

from datasets import Dataset, DatasetDict

import sagkit
from sagkit.core.storage import read_json_lines, write_json_lines
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.experiments.grid import read_grid


def result_file(data: str, name: str) -> Path:
    return Path(__file__).parent / f"results/{data}-selftrain-{name.replace(',seed=', '-seed')}.jsonl"


def save(data: str, folder: Path) -> None:
    for cell in read_grid(f"{data}-selftrain").cells():
        if rows := RunFolder(folder / cell.name).stored_predictions("test"):
            answers = ({"id": row.id, "prediction": row.trace.prediction, **row.trace.faults} for row in rows)
            write_json_lines(result_file(data, cell.name), answers)
    if not (last := RunFolder(folder / "verified").last_round()):
        raise SystemExit(f"{folder} has no round of self-training.")
    lines = [
        {"id": row["id"], "round": int(drafter[1]) + 1, "answer": row["target"], "check": row["target_check"]}
        for row in sagkit.load_data(last)["train"]
        if (drafter := re.search(r".* round (\d+)", row.get("target_model") or ""))
    ]
    write_json_lines(result_file(data, "accepted"), lines)


def load(data: str, folder: Path, upstream: str | None) -> None:
    whole, labelled = sagkit.load_data(data, from_folder=upstream), read_grid(f"{data}-selftrain").labelled
    answers = {line["id"]: line["answer"] for line in read_json_lines(result_file(data, "accepted"))}
    rows = whole["train"].select_columns(["id", "source", "target", "group"]).to_list()
    rows[labelled:] = [row | {"target": answers[row["id"]]} for row in rows[labelled:] if row["id"] in answers]
    splits = DatasetDict({**whole, "train": Dataset.from_list(rows)})
    sagkit.save_data(sagkit.load_data(splits, language=data.replace("-", ":")), folder)
    print(f"Saved {len(rows):,} training rows in {folder}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["save", "load"])
    parser.add_argument("folder", type=Path, help="the experiment to save, or the dataset to make")
    parser.add_argument("--data", choices=["cpp-python", "java-python"], default="cpp-python")
    parser.add_argument("--from", dest="upstream", help="a folder with the data's files")
    options = parser.parse_args()
    if options.action == "save":
        save(options.data, options.folder)
    else:
        load(options.data, options.folder, options.upstream)


if __name__ == "__main__":
    main()
