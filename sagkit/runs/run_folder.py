"""The layout of a run folder. Every stored path is relative, so the folder can be moved."""

import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset

from sagkit.core.errors import SagkitError
from sagkit.core.records import Json
from sagkit.core.storage import (
    locked,
    new_file,
    read_json_lines,
    read_manifest,
    remove_partial_writes,
    write_json_lines,
    write_manifest,
)
from sagkit.data.readers.formats import read_parquet
from sagkit.data.schema.record import DatasetRecord
from sagkit.data.schema.rows import dataset_of, table_of
from sagkit.inference.traces import Trace
from sagkit.runs.manifest import HistoryEntry, RunManifest


class StoredPrediction(NamedTuple):
    """A line of a predictions file. If tests were run, `passed` is for the answer and `first_passed` for round 0."""

    id: str
    references: list[str]
    trace: Trace
    passed: bool | None = None
    first_passed: bool | None = None

    @classmethod
    def from_json(cls, row: Json) -> "StoredPrediction":
        passed = row["verdict"] == "passed" if "verdict" in row else None
        return cls(row["id"], row["references"], Trace.from_json(row), passed, row.get("first_passed", passed))


def read_traces(path: Path) -> list[StoredPrediction]:
    if not path.is_file():
        raise SagkitError(f"There is no file {path}.")
    try:
        return list(map(StoredPrediction.from_json, read_json_lines(path)))
    except (KeyError, TypeError, AttributeError):
        raise SagkitError(f"{path} has no traces. Write them with `sagkit evaluate RUN -o FILE`.") from None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path / "data"
        # A pushed run has its generator at the top.
        self.generator = path if any(path.glob("model*.safetensors")) else path / "generator"
        self.reviewer = path / "reviewer"
        self.retriever = path / "retriever"
        self.vectors = path / "vectors.npy"
        self.queue = path / "queue.parquet"
        self.given_drafts = path / "given-drafts.parquet"
        self.ancestors = path / "ancestors.parquet"
        self.logs = path / "logs"
        self.checkpoints = path / "checkpoints"
        self.initial_generator = self.checkpoints / "initial-generator"
        self.initial_reviewer = self.checkpoints / "initial-reviewer"
        self.initial_retriever = self.checkpoints / "initial-retriever"
        self.starting_encoder = self.checkpoints / "starting-encoder"
        self.history_file = path / "history.jsonl"

    def predictions(self, split: str) -> Path:
        return self.path / "predictions" / f"{split}.jsonl"

    def round(self, number: int) -> Path:
        """The dataset that a round of self-training trains on."""
        return self.path / "rounds" / str(number)

    def last_round(self) -> Path | None:
        return next(reversed(list(takewhile(Path.exists, map(self.round, count())))), None)

    def round_run(self, number: int) -> "RunFolder":
        return RunFolder(self.checkpoints / f"round-{number}")

    def remove_round_runs(self, numbers: Iterable[int]) -> None:
        for path in filter(Path.exists, (self.round_run(number).path for number in numbers)):
            # Without its manifest a folder would be no run, so a kill must leave it whole or under another name.
            shutil.rmtree(path.rename(path.with_name(f"removed-{uuid4().hex}")))

    def manifest(self) -> RunManifest:
        return RunManifest.read(read_manifest(self.path, "run"), self.path)

    def finished_manifest(self, needs: Literal["inference", "scores"] = "scores") -> RunManifest:
        if needs not in (manifest := self.manifest()).model_fields_set:
            raise SagkitError(f"{self.path} has not finished training. Continue it: {self.resume_command()}")
        return manifest

    def save_manifest(self, manifest: RunManifest) -> None:
        write_manifest(self.path, "run", manifest.as_dict())

    def data_record(self) -> DatasetRecord:
        record: DatasetRecord = read_manifest(self.data, "dataset")["record"]
        return record

    def resume_command(self) -> str:
        return shlex.join(["sagkit", "train", self.manifest().method, "-o", str(self.path), "--resume"])

    def history(self) -> list[HistoryEntry]:
        return [HistoryEntry.read(line, self.history_file) for line in read_json_lines(self.history_file)]

    def stored_predictions(self, split: str) -> list[StoredPrediction]:
        return read_traces(path) if (path := self.predictions(split)).exists() else []

    def log(self, entry: HistoryEntry) -> None:
        """Append to the history, replacing any entry that an interrupted attempt wrote for this epoch."""
        others = [old for old in self.history() if (old.stage, old.epoch) != (entry.stage, entry.epoch)]
        write_json_lines(self.history_file, (line.as_dict() for line in [*others, entry]))

    def _snapshot(self, epoch: int) -> Path:
        return self.path / "snapshots" / f"epoch-{epoch:04d}.parquet"

    def save_snapshot(self, epoch: int, rows: Dataset) -> None:
        with new_file(self._snapshot(epoch)) as partial:
            pq.write_table(table_of(rows.select_columns(["id", "draft"])), partial)

    def has_snapshot(self, epoch: int) -> bool:
        return self._snapshot(epoch).is_file()

    def snapshot(self, epoch: int) -> pa.Table:
        """The `id` and `draft` of an epoch's snapshot, whether or not it is still in the queue."""
        return read_parquet(self._snapshot(epoch), str(self._snapshot(epoch)))

    def snapshots(self) -> Iterator[pa.Table]:
        return map(self.snapshot, takewhile(self.has_snapshot, count(1)))

    def read_given_drafts(self) -> pa.Table | None:
        return read_parquet(self.given_drafts, str(self.given_drafts)) if self.given_drafts.exists() else None

    def ancestors_rows(self) -> Dataset | None:
        """Return the rows that earlier runs of this model trained on, as far as they are known."""
        return dataset_of(read_parquet(self.ancestors, str(self.ancestors))) if self.ancestors.exists() else None

    def continue_command(self) -> str:
        return shlex.join(["sagkit", "train", self.manifest().method, "--continue", str(self.path)])

    def remove_checkpoints(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder against a second training process."""
        with locked(self.path, "process is training in"):
            remove_partial_writes(self.path)
            yield
