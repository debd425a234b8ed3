"""Save a self-training experiment's answers, or use the saved ones in place of drafting again.

python benchmarks/selftrain_answers.py save runs/selftrain [--data java-python]
python benchmarks/selftrain_answers.py load accepted [--data java-python] [--from FOLDER]
python benchmarks/selftrain_answers.py restore runs/selftrain --data java-python

`save` takes whatever is finished: each arm's test answers, and the loop's rounds with the answers that they accepted.
`load` makes a dataset of those answers, to repeat the last training.
`restore` gives the saved rounds to an experiment that was started and then stopped in round 0, so that it goes on after
them. They come back without their failing drafts.
"""

import argparse
import re
from pathlib import Path

from datasets import Dataset, DatasetDict

import sagkit
from sagkit.core.storage import read_json_lines, write_json_lines
from sagkit.data.schema.rows import rows_of, with_columns
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.experiments.grid import read_grid


def result_file(data: str, name: str) -> Path:
    return Path(__file__).parent / f"results/{data}-selftrain-{name.replace(',seed=', '-seed')}.jsonl"


def save(data: str, folder: Path) -> None:
    for cell in read_grid(f"{data}-selftrain").cells():
        if rows := RunFolder(folder / cell.name).stored_predictions("test"):
            answers = ({"id": row.id, "prediction": row.trace.prediction, **row.trace.faults} for row in rows)
            write_json_lines(result_file(data, cell.name), answers)
    if not (last := (loop := RunFolder(folder / "verified")).last_round()):
        raise SystemExit(f"{folder} has no round of self-training.")
    rounds = (entry for entry in loop.history() if entry.stage == "round" and loop.round(entry.epoch).exists())
    write_json_lines(result_file(data, "rounds"), (entry.as_dict() for entry in rounds))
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


def restore(data: str, folder: Path) -> None:
    if not (path := result_file(data, "rounds")).is_file():
        raise SystemExit(f"No rounds are saved for {data}. Use `load` to repeat its last training.")
    if (loop := RunFolder(folder / "verified")).last_round() != loop.round(0):
        raise SystemExit(f"{folder} must be in round 0. Start the experiment, and stop it once it is training.")
    accepted = {line["id"]: line for line in read_json_lines(result_file(data, "accepted"))}
    splits, settings = sagkit.load_data(loop.round(0)), loop.manifest().settings
    rows = rows_of(splits["train"])
    untried = [row for row in rows if not row["target"]]
    for line in read_json_lines(path):
        if number := (entry := HistoryEntry.read(line, path)).epoch:
            count = settings["selftrain"]["sources"][:number][-1]
            tried, untried = untried[:count], untried[count:]
            for row in tried:
                if own := accepted.get(row["id"]):
                    row |= {"target": own["answer"], "references": [own["answer"]], "target_check": own["check"]}
                    row["target_model"] = f"{settings['model']['name']} after round {own['round'] - 1}"
                else:
                    row["target_reason"] = "it was not solved"
            names = ("target", "references", "target_check", "target_model", "target_reason")
            splits["train"] = with_columns(splits["train"], {name: [row.get(name) for row in rows] for name in names})
            sagkit.save_data(splits, loop.round(number))
        loop.log(entry)
    print(f"{loop.last_round()} has {sum(bool(row['target']) for row in rows):,} answers. Start the experiment again.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["save", "load", "restore"])
    parser.add_argument("folder", type=Path, help="the experiment to save or restore, or the dataset to make")
    parser.add_argument("--data", choices=["cpp-python", "java-python"], default="cpp-python")
    parser.add_argument("--from", dest="upstream", help="a folder with the data's files")
    options = parser.parse_args()
    if options.action == "save":
        save(options.data, options.folder)
    elif options.action == "restore":
        restore(options.data, options.folder)
    else:
        load(options.data, options.folder, options.upstream)


if __name__ == "__main__":
    main()
