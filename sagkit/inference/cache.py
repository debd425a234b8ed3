"""A cache of one generator's drafts and readings, and of verdicts, with the time that each took."""

import hashlib
import io
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar
from weakref import finalize

import torch

from sagkit.core.errors import SagkitError, reason
from sagkit.core.processes import rank_and_world_size

K = TypeVar("K")
V = TypeVar("V", bound=Iterable[Any])
# A kill loses at most this many results.
_AT_ONCE = 1024


class Cache:
    """Keys have a stable `repr`, and values are named tuples of plain values and tensors.

    With no `path` it is temporary. So it is under a launcher, where all processes must miss the same keys.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path if rank_and_world_size()[1] == 1 else None
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(self._path or "", timeout=60, check_same_thread=False)
        finalize(self, self._database.close)
        self._used: dict[bytes, float] = {}

    def _query(self, statement: str, rows: Iterable[Sequence[Any]]) -> list[Any]:
        with self._database, closing(self._database.cursor()) as cursor:
            cursor.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB, seconds REAL)")
            return [cursor.execute(statement, row).fetchone() for row in rows]

    def _get(self, digests: dict[K, bytes], compute: Callable[[list[K]], list[V]]) -> list[Any]:
        found = self._query("SELECT 1 FROM results WHERE key = ?", zip(digests.values()))
        new = [key for key, row in zip(digests, found, strict=True) if row is None]
        for start in range(0, len(new), _AT_ONCE):
            keys, began = new[start : start + _AT_ONCE], time.perf_counter()
            values, rows = compute(keys), []
            seconds = (time.perf_counter() - began) / len(keys)
            for key, value in zip(keys, values, strict=True):
                torch.save(tuple(value), stored := io.BytesIO())
                rows.append((digests[key], stored.getvalue(), seconds))
            self._query("REPLACE INTO results VALUES (?, ?, ?)", rows)
        found = self._query("SELECT value, seconds FROM results WHERE key = ?", zip(digests.values()))
        self._used.update(zip(digests.values(), (seconds for _, seconds in found), strict=True))
        return [torch.load(io.BytesIO(value), weights_only=True) for value, _ in found]

    def get(self, kind: type[V], keys: Sequence[K], compute: Callable[[list[K]], list[V]]) -> list[V]:
        """The value of each key. `compute` gets those that are new, each once."""
        digests = {key: hashlib.sha256(repr((kind.__name__, key)).encode()).digest() for key in keys}
        try:
            values = dict(zip(digests, self._get(digests, compute), strict=True))
        except (sqlite3.Error, UnpicklingError) as error:
            raise SagkitError(f"The cache {self._path or ''} failed: {reason(error)}. It can be deleted.") from None
        return [kind(*values[key]) for key in keys]

    def take_seconds(self) -> float:
        """What the results that were asked for since the last call took to compute, whenever that was."""
        seconds, self._used = sum(self._used.values()), {}
        return seconds
