"""A log of micro-batch size reductions. Dropout depends on the size, so a resumed run must replay them."""

import json
from functools import partial
from pathlib import Path

from sagkit.core.errors import SagkitError, reason
from sagkit.core.processes import on_main_process
from sagkit.core.storage import write_json_lines


class MicroBatchLog:
    """Writes each reduction at once, since resuming repeats the steps after the last checkpoint."""

    def __init__(self, path: Path, first_size: int) -> None:
        self._path, self._first_size = path, first_size
        try:
            lines = map(json.loads, path.read_bytes().splitlines() if path.exists() else ())
            self._changes = [(int(line["step"]), int(line["size"])) for line in lines]
        except (ValueError, KeyError, TypeError) as error:
            raise SagkitError(f"{path} is damaged: {reason(error)}. Delete it to find the size again.") from None

    def size_at(self, step: int) -> int:
        return min([self._first_size, *(size for start, size in self._changes if start <= step)])

    def record(self, step: int, size: int) -> None:
        if size < self.size_at(step):
            self._changes.append((step, size))
            on_main_process(
                partial(write_json_lines, self._path, [{"step": at, "size": rows} for at, rows in self._changes])
            )
