"""The folder in which shards wait: as input for a worker, and once finished, until their command has succeeded.

Each file is named by a hash of the shard's rows and of all else that decides its result, and appears whole or not at
all. So any process may run any shard, and running one twice does no harm.
"""

import json
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from sagkit.core.storage import new_file
from sagkit.core.store import Store, cache_folder, private_store
from sagkit.data.schema.rows import cells, dataset_of, table_of
from sagkit.sharding.shard import Shard, Tally, Work

_METADATA = b"sagkit"
_ONE_STORE, _EARLIER = "store.sqlite", "earlier.sqlite"


def _as_parquet(table: pa.Table, about: object) -> pa.Buffer:
    described = table.combine_chunks().replace_schema_metadata({_METADATA: json.dumps(about)})
    pq.write_table(described, sink := pa.BufferOutputStream(), use_dictionary=False, write_statistics=False)
    return sink.getvalue()


def _read(path: Path) -> tuple[pa.Table, bytes]:
    with pq.ParquetFile(path) as file:
        table = file.read(use_threads=False)
    return table.replace_schema_metadata(None), table.schema.metadata[_METADATA]


def _tally(stored: bytes) -> Tally:
    counts, examples, is_final = json.loads(stored)
    (tally := Tally(is_final=is_final)).add(Tally(counts, examples))
    return tally


class ShardFolder:
    """One step's shards in the folder at `path`. The `key` holds all that decides a result, besides the rows."""

    def __init__(self, path: Path, key: str, *, has_workers: bool) -> None:
        self.path, self._key, self._has_workers, self._used = path, key, has_workers, set[Path]()
        self._unsharded: Path | None = None

    def _input(self, name: str) -> Path:
        return self.path / f"{name}.input.parquet"

    def _result(self, name: str) -> Path:
        return self.path / f"{name}.parquet"

    def _store(self, shard: Shard) -> Path:
        """The cache of drafts and verdicts. SQLite is unsafe between machines, so with workers each shard has its own.

        The next step's shard of the same sources finds it.
        """
        if not self._has_workers:
            return self.path / _ONE_STORE
        sources = repr([shard.split, *dict.fromkeys(cells(shard.rows, "source"))])
        return self.path / f"{xxhash.xxh3_128_hexdigest(sources.encode())}.sqlite"

    def gather_caches(self) -> None:
        """Pool the drafts and verdicts that were saved under other shards or none, so that any shard finds them.

        With workers, call it once all the shards have been added.
        """
        earlier, own = self.path / _EARLIER, self._used if self._has_workers else {self.path / _ONE_STORE}
        self._used.add(earlier)
        for file in set(self.path.glob("*.sqlite")) - own - {earlier}:
            Store(earlier).add_all(file)
            file.unlink()
        unsharded = cache_folder() / _ONE_STORE
        if unsharded.exists() and Store(unsharded).execute("SELECT key FROM results", [[]])[0]:
            Store(earlier).add_all(unsharded)
            self._unsharded = unsharded

    def add(self, shard: Shard) -> str:
        """Return the shard's name. If a worker is to run it, write its rows for `read_input`."""
        content = _as_parquet(table_of(shard.rows), [shard.split, shard.start, shard.rows.info.description, self._key])
        name = xxhash.xxh3_128_hexdigest(content)
        self._used |= {self._input(name), self._result(name), self._store(shard)}
        if self.is_finished(name) and not self._can_reuse(name):
            self._result(name).unlink()
        if self._has_workers and not self.is_finished(name):
            with new_file(self._input(name)) as partial:
                partial.write_bytes(content)
        return name

    def _can_reuse(self, name: str) -> bool:
        try:
            return _tally(pq.read_schema(self._result(name)).metadata[_METADATA]).is_final
        except pa.ArrowException:  # A full disk or a crash of the machine has cut it short.
            return False

    def is_finished(self, name: str) -> bool:
        return self._result(name).exists()

    def read_input(self, name: str) -> Shard:
        table, about = _read(self._input(name))
        split, start, description, _ = json.loads(about)
        return Shard(split, start, dataset_of(table, description))

    def run(self, work: Work, shard: Shard, name: str) -> None:
        with private_store(self._store(shard), self.path / _EARLIER):
            rows = work(shard, tally := Tally())
        with new_file(self._result(name)) as partial:
            partial.write_bytes(_as_parquet(table_of(rows), [tally.counts, tally.examples, tally.is_final]))
        self._input(name).unlink(missing_ok=True)

    def result(self, name: str) -> tuple[pa.Table, Tally]:
        table, stored = _read(self._result(name))
        return table, _tally(stored)

    def clear(self) -> None:
        """Remove the files of the shards that were added, and the folder if that is then empty."""
        for file in self._used:
            if self._unsharded and file.suffix == ".sqlite" and file.name != _EARLIER and file.exists():
                Store(self._unsharded).forget_all(file)
            file.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()
