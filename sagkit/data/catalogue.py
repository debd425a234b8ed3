"""The benchmarks that sagkit knows by name, and the readers of their upstream formats."""

import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.data.columns import Columns, Record
from sagkit.data.download import download, sha256_of
from sagkit.data.files import read_records
from sagkit.data.record import with_record
from sagkit.data.rows import build_data
from sagkit.data.text import read_text, split_lines
from sagkit.errors import SagkitError
from sagkit.progress import warn


@cache
def catalogue() -> dict[str, Any]:
    return tomllib.loads(files("sagkit.data").joinpath("catalogue.toml").read_text("utf-8"))


def _read_conala(path: Path) -> list[Record]:
    return [
        Record(
            place,
            {
                "source": row.get("rewritten_intent") or row.get("intent"),
                "target": row.get("snippet"),
                "group": row.get("question_id"),
            },
        )
        for place, row in read_records(path, Columns())
    ]


def _read_card2code(cards: Path, programs: Path) -> list[Record]:
    sources, targets = (split_lines(read_text(path, str(path))) for path in (cards, programs))
    if len(sources) != len(targets):
        # No card or program is blank, so a blank line that only one file has is an editor's.
        sources, targets = ([line for line in lines if line.strip()] for lines in (sources, targets))
    if len(sources) != len(targets):
        raise SagkitError(f"{cards} has {len(sources)} lines and {programs} has {len(targets)}. They must align.")
    return [
        Record(f"{cards}, line {number}", {"source": source, "target": target.replace("§", "\n")})
        for number, (source, target) in enumerate(zip(sources, targets, strict=True), start=1)
        if source.strip() or target.strip()
    ]


_READERS: dict[str, Callable[..., list[Record]]] = {"conala": _read_conala, "card2code": _read_card2code}


def load_entry(name: str, from_folder: Path | None) -> DatasetDict:
    """A catalogue entry, from upstream files in `from_folder` or else downloaded."""
    entry = catalogue()[name]
    paths, modified = {}, []
    for file, sha256 in entry["sha256"].items():
        paths[file] = from_folder / file if from_folder else download(entry["url"] + file, sha256)
        if not paths[file].is_file():
            raise SagkitError(f"--from {from_folder} has no {file}. {name} needs {', '.join(entry['sha256'])}.")
        if sha256_of(paths[file]) != sha256:
            modified.append(file)
    if modified:
        warn(f"Not the upstream bytes, so scores may not compare with others': {', '.join(modified)}.")
    read = _READERS[entry["reader"]]
    splits = {split: read(*(paths[file] for file in names)) for split, names in entry["splits"].items()}
    record = {"name": name, **entry["record"], "modified_files": modified}
    return with_record(build_data(splits, Columns(), name), record)
