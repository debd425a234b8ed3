"""The on-disk cache of drafts, verdicts and other costly results. It is one SQLite file."""

import hashlib
import json
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from itertools import islice, repeat
from pathlib import Path
from typing import Any, Generic, TypeVar
from weakref import finalize

from pydantic import TypeAdapter

from sagkit.core.errors import SagkitError, reason
from sagkit.core.jobs import job

K = TypeVar("K")
V = TypeVar("V")

# A killed process loses at most this many results of a store that has a path.
_SAVE_EVERY = 1024
_SECONDS_PER_SAVE, _SMALLEST_BATCH, _MAX_GROWTH = 30, 8, 4
_CREATE = "CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB, seconds REAL)"
_SELECT, _REPLACE = "SELECT value, seconds FROM results WHERE key = ?", "REPLACE INTO results VALUES (?, ?, ?)"
# The file that stands in for the cache's own, and one of earlier results to take from.
_stand_in: ContextVar[tuple[Path, Path] | None] = ContextVar("stand_in", default=None)


def cache_folder() -> Path:
    """Where downloads and servers' answers are kept."""
    return Path(os.environ.get("SAGKIT_CACHE") or Path.home() / ".cache" / "sagkit")


class Store:
    """Results by key. With no `path` the file is temporary, and goes with this object.

    Use it from one thread at a time. Several processes may share a path.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._database: sqlite3.Connection | None = None
        self._seconds: dict[bytes, float] = {}

    def table(self, kind: type[V], *scope: object) -> "Table[V]":
        """The results of one `kind` that were computed under one `scope`.

        Args:
            kind: Their type: anything that pydantic turns into JSON, or a class with `to_bytes` and `from_bytes`.
            scope: All that decides a result besides its key, such as a hash of the weights or a compiler's version.
                Like keys, these must have a `repr` that is complete and the same in every process.
        """
        return Table(self, kind, scope)

    def execute(self, statement: str, rows: Iterable[Sequence[object]]) -> list[Any]:
        """Run `statement` for each of `rows` in one transaction, and return the first result of each."""
        try:
            if self._database is None:
                if self.path:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(self.path or "", timeout=60, check_same_thread=False)
                finalize(self, self._database.close)
            with self._database, closing(self._database.cursor()) as cursor:
                cursor.execute(_CREATE)
                return [cursor.execute(statement, row).fetchone() for row in rows]
        except sqlite3.Error as error:
            raise SagkitError(f"The cache {self.path or ''} failed: {reason(error)}. It can be deleted.") from None

    def look_up(self, digests: Sequence[bytes]) -> list[Any]:
        """The value and the seconds of each result, or None."""
        found, (path, earlier) = self.execute(_SELECT, zip(digests)), _stand_in.get() or (None, None)
        if path != self.path or not (earlier and earlier.exists()):
            return found
        # Nothing writes to it meanwhile, so it needs no lock, which a network disk may lack.
        with closing(sqlite3.connect(f"{earlier.as_uri()}?immutable=1", uri=True)) as database:
            missing = (digest for digest, row in zip(digests, found, strict=True) if not row)
            taken = {digest: row for digest in missing if (row := database.execute(_SELECT, [digest]).fetchone())}
        self.execute(_REPLACE, [(digest, *row) for digest, row in taken.items()])
        return [row or taken.get(digest) for digest, row in zip(digests, found, strict=True)]

    def _with(self, other: Path, statement: str) -> None:
        self.execute("ATTACH ? AS other", [[str(other)]])
        try:
            if self.execute("SELECT name FROM other.sqlite_master", [[]])[0]:
                self.execute(statement, [[]])
        finally:
            self.execute("DETACH other", [[]])

    def add_all(self, other: Path) -> None:
        """Copy the results in another store's file."""
        self._with(other, "REPLACE INTO main.results SELECT * FROM other.results")

    def forget_all(self, other: Path) -> None:
        """Delete the results that another store's file has."""
        self._with(other, "DELETE FROM main.results WHERE key IN (SELECT key FROM other.results)")

    def batch_sizes(self) -> Iterator[int]:
        """How many results to compute before each save. The time between two items is what a batch took."""
        return repeat(_SAVE_EVERY if self.path else sys.maxsize)

    def count_seconds(self, digest: bytes, seconds: float) -> None:
        self._seconds[digest] = seconds

    def take_seconds(self) -> float:
        """How long the results that were read since the last call took to compute, whenever that was."""
        seconds, self._seconds = sum(self._seconds.values()), {}
        return seconds


def private_file() -> Path:
    """The file that holds unfinished commands' results. Only this user may read it."""
    path = own[0] if (own := _stand_in.get()) else cache_folder() / "store.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.chmod(0o600)
    return path


@contextmanager
def private_store(path: Path, earlier: Path) -> Iterator[None]:
    """Within the block, `path` is the `private_file`, and copies the results that it lacks from the file `earlier`.

    No job deletes results from it, so the caller must remove it.
    """
    token = _stand_in.set((path, earlier))
    try:
        with job(is_separate=True) as cleanups:
            yield
            cleanups.clear()
    finally:
        _stand_in.reset(token)


class _JobStore(Store):
    def batch_sizes(self) -> Iterator[int]:
        size = _SMALLEST_BATCH
        while True:
            began = time.monotonic()
            yield size
            growth = min(_SECONDS_PER_SAVE / max(time.monotonic() - began, 1e-3), _MAX_GROWTH)
            size = max(int(size * growth), _SMALLEST_BATCH)

    def forget_used(self) -> None:
        self.execute("DELETE FROM results WHERE key = ?", zip(self._seconds))


@contextmanager
def job_store() -> Iterator[Store]:
    """A store that saves about twice a minute, and keeps what `Table.get` gave until the outermost job has succeeded.

    It is temporary if the cache cannot be written, and under a launcher, whose processes must make the same batches.
    """
    with job() as cleanups:
        store = Store()
        if os.environ.get("WORLD_SIZE", "1") == "1":
            with suppress(OSError):
                store = _JobStore(private_file())
                cleanups.append(store.forget_used)
        yield store


def _codec(kind: Any) -> tuple[Callable[[Any], bytes], Callable[[bytes], Any]]:
    """No pickle, since a store may come in someone else's run folder."""
    if hasattr(kind, "from_bytes") and kind not in (int, bool):
        return kind.to_bytes, kind.from_bytes
    adapter = TypeAdapter(kind)
    return (
        lambda value: json.dumps(adapter.dump_python(value)).encode(),
        lambda stored: adapter.validate_python(json.loads(stored)),
    )


_release = cache(lambda: version("sagkit"))


class Table(Generic[V]):
    """Get one from `Store.table`."""

    def __init__(self, store: Store, kind: type[V], scope: tuple[object, ...]) -> None:
        self._store, self._prefix = store, repr((_release(), kind, scope))
        self._encode, self._decode = _codec(kind)

    def _digest(self, key: object) -> bytes:
        return hashlib.sha256((self._prefix + repr(key)).encode()).digest()

    def find(self, keys: Sequence[K]) -> dict[K, V]:
        """The results that are stored for some of these hashable keys."""
        found = self._store.look_up(list(map(self._digest, keys)))
        return {key: self._decode(row[0]) for key, row in zip(keys, found, strict=True) if row}

    def put(self, keys: Sequence[K], values: Sequence[V], seconds: float = 0) -> None:
        """Save results, each of which took `seconds` to compute."""
        rows = [(self._digest(key), self._encode(value), seconds) for key, value in zip(keys, values, strict=True)]
        self._store.execute(_REPLACE, rows)

    def forget(self, keys: Iterable[K]) -> None:
        self._store.execute("DELETE FROM results WHERE key = ?", zip(map(self._digest, keys)))

    def get(self, keys: Sequence[K], compute: Callable[[list[K]], Sequence[V]], least: int = 1) -> list[V]:
        """The result for each key. `compute` is given the missing keys, each once, and at `least` so many at a time."""
        digests = list(map(self._digest, keys))
        distinct, values, missing = dict(zip(digests, keys, strict=True)), dict[bytes, V](), []
        found = self._store.look_up(list(distinct))
        for digest, row in zip(distinct, found, strict=True):
            if row is None:
                missing.append(digest)
            else:
                values[digest] = self._decode(row[0])
                self._store.count_seconds(digest, row[1])
        waiting = iter(missing)
        for size in self._store.batch_sizes():
            if not (part := list(islice(waiting, max(size, least)))):
                break
            began = time.perf_counter()
            computed = compute(new := [distinct[digest] for digest in part])
            self.put(new, computed, seconds := (time.perf_counter() - began) / len(part))
            for digest, value in zip(part, computed, strict=True):
                values[digest] = value
                self._store.count_seconds(digest, seconds)
        return [values[digest] for digest in digests]
