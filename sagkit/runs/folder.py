"""The run folder: where each part of a run is kept. Every path is relative, so the folder can move."""

import json
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset
from filelock import FileLock, Timeout

from sagkit.core.errors import SagkitError, reason
from sagkit.core.storage import new_file, read_manifest, remove_partial_folders, write_json_lines, write_manifest
from sagkit.data.files import read_parquet
from sagkit.data.rows import table_of


def _json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    except (ValueError, RecursionError) as error:
        raise SagkitError(f"{path} is damaged: {reason(error)}. Restore it from a copy.") from None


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
        self.logs = path / "logs"
        self.checkpoints = path / "checkpoints"
        self.initial_generator = self.checkpoints / "initial-generator"
        self.initial_reviewer = self.checkpoints / "initial-reviewer"
        self.initial_retriever = self.checkpoints / "initial-retriever"
        self._history = path / "history.jsonl"

    def predictions(self, split: str) -> Path:
        return self.path / "predictions" / f"{split}.jsonl"

    def manifest(self) -> dict[str, Any]:
        return read_manifest(self.path, "run")

    def finished_manifest(self, stage: str = "scores") -> dict[str, Any]:
        """The manifest of a run that has got as far as recording `stage`."""
        if stage not in (manifest := self.manifest()):
            raise SagkitError(f"{self.path} has not finished training. Continue it: {self.resume_command()}")
        return manifest

    def data_record(self) -> dict[str, Any]:
        record: dict[str, Any] = read_manifest(self.data, "dataset")["record"]
        return record

    def update_manifest(self, changes: Mapping[str, Any]) -> None:
        write_manifest(self.path, "run", {**self.manifest(), **changes})

    def resume_command(self) -> str:
        return shlex.join(["sagkit", "train", self.manifest()["method"], "-o", str(self.path), "--resume"])

    def history(self) -> list[dict[str, Any]]:
        return _json_lines(self._history)

    def stored_predictions(self, split: str) -> list[dict[str, Any]]:
        return _json_lines(self.predictions(split))

    def log(self, stage: str, epoch: int, figures: Mapping[str, Any]) -> None:
        """Add a line to the history, in place of the one that a killed attempt wrote for this epoch."""
        others = [line for line in self.history() if (line["stage"], line["epoch"]) != (stage, epoch)]
        write_json_lines(self._history, [*others, {"stage": stage, "epoch": epoch, **figures}])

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

    def remove_checkpoints(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second training process out. The lock dies with its process, so a kill leaves none."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise SagkitError(f"Another process is training in {self.path}. Wait for it, or stop it.") from None
        try:
            remove_partial_folders(self.path)
            yield
        finally:
            lock.release()
