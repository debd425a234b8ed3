"""Running a row-wise transform shard by shard, in this process or on workers, and keeping the finished shards."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.progress import note, progress_lines
from sagkit.core.store import cache_folder
from sagkit.data.schema.judgements import SourceBatches
from sagkit.data.schema.rows import BATCH_ROWS, dataset_of, selected, table_of
from sagkit.data.schema.tables import scratch_folder, spilled
from sagkit.sharding.driver import run_on_workers
from sagkit.sharding.folder import ShardFolder
from sagkit.sharding.settings import Sharding
from sagkit.sharding.shard import Shard, Tally, Work
from sagkit.sharding.worker import code_digest
from sagkit.transforms.base import Transform

# Workers finish together if there are many shards for each. The size ignores their number, so that it may change.
_SHARDS_FOR_WORKERS, _LEAST_ROWS_FOR_WORKERS = 64, 100
_POSITION = "sagkit position"
_sharding: ContextVar[Sharding | None] = ContextVar("sharding", default=None)


class Mapped(NamedTuple):
    """A split's new `rows`, and the sum of its shards' tallies."""

    split: str
    rows: Dataset
    tally: Tally


@contextmanager
def sharded_by(sharding: Sharding | None) -> Iterator[None]:
    if not isinstance(sharding, Sharding | None):
        raise SagkitError(f"A pipeline takes a sagkit.Sharding, and not {sharding!r:.60}.")
    token = _sharding.set(sharding)
    try:
        yield
    finally:
        _sharding.reset(token)


class _Cut:
    """A split as shards. Where a source's rows lie apart, a column of positions puts them back afterwards."""

    def __init__(self, split: str, rows: Dataset, sharding: Sharding, by_source: bool) -> None:
        self.split, self._description = split, rows.info.description
        self._batches = SourceBatches(rows, together=by_source)
        for_workers = min(max(-(-self._batches.sources // _SHARDS_FOR_WORKERS), _LEAST_ROWS_FOR_WORKERS), BATCH_ROWS)
        self._spans = self._batches.spans(sharding.shard_rows or (for_workers if sharding.executor else None))
        self.count = len(self._spans)
        self._moves_rows = self.count > 1 and self._batches.are_scattered

    def shards(self) -> Iterator[Shard]:
        for numbers, rows in self._batches.of(self._spans):
            if self._moves_rows:
                rows = dataset_of(table_of(rows).append_column(_POSITION, pa.array(numbers)), self._description)
            yield Shard(self.split, int(numbers[0]) if len(numbers) else 0, rows)

    def joined(self, results: Iterable[tuple[pa.Table, Tally]]) -> Mapped:
        total, positions = Tally(), []

        def tables() -> Iterator[pa.Table]:
            for table, tally in results:
                total.add(tally)
                if self._moves_rows:
                    positions.append(table[_POSITION].to_numpy())
                yield table.drop_columns(_POSITION) if self._moves_rows else table

        rows = dataset_of(spilled(tables()), self._description)
        if positions:
            rows = selected(rows, np.concatenate(positions).argsort(kind="stable"))
        return Mapped(self.split, rows, total)


def file_states(name: str | Path) -> list[tuple[str, int, int]]:
    """The name, size and time of a file, or of each in a folder. It is empty if there is neither."""
    path = Path(name).expanduser()
    files = filter(os.path.isfile, (path, *(path.rglob("*") if os.path.isdir(path) else ())))  # noqa: PTH112
    return sorted((str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def hub_commit(model: object) -> object:
    """Which version of a model on the Hub its name now gives. A local one is known by its `file_states`."""
    if not isinstance(model, str) or model == "scratch" or Path(model).expanduser().exists():
        return None
    from transformers.utils import cached_file

    return Path(cached_file(model, "config.json")).parent.name


def settings_key(transform: Transform) -> object | None:
    """The transform's settings, with the state of the files that they name. It is None if one is an object."""
    given = [getattr(transform, name) for name in transform.paths]
    names = [name for own in given for name in (own if isinstance(own, list | tuple) else [own]) if name is not None]
    if not all(isinstance(name, str | Path) for name in names):
        return None
    settings = transform.model_dump(mode="json", exclude=set(transform.paths))
    return type(transform).__qualname__, settings, given, list(map(file_states, names))


def _folder_of(sharding: Sharding) -> Path:
    command = xxhash.xxh3_64_hexdigest(repr([Path.cwd(), *sys.argv]).encode(errors="replace"))
    return (sharding.shard_folder or cache_folder() / "shards" / command).expanduser().absolute()


def _in_memory(work: Work, shard: Shard) -> tuple[pa.Table, Tally]:
    return table_of(work(shard, tally := Tally())), tally


def _kept(step: str, work: Work, cut: _Cut, folder: ShardFolder) -> Iterator[tuple[pa.Table, Tally]]:
    advance, has_reused = progress_lines(f"{step}, {cut.split} shards", cut.count), False
    for shard in cut.shards():
        if not folder.is_finished(name := folder.add(shard)):
            folder.run(work, shard, name)
        elif not has_reused:
            note(f"{step} reuses the {cut.split} shards that an earlier command finished.")
            has_reused = True
        advance(1)
        yield folder.result(name)


def map_shards(
    transform: Transform,
    data: DatasetDict,
    work: Work,
    key: object = (),
    *,
    by_source: bool = False,
    loads_model: bool = False,
    uses_store: bool = False,
) -> Iterator[Mapped]:
    """Apply `work` to every shard of `data`, and yield each split's result in turn. Call it inside a `job`.

    Finished shards stay on disk until the job has succeeded, unless each split is a single shard that runs here.

    Args:
        transform: The step. Its settings, and the files that they name, are part of each shard's name.
        data: The splits to map.
        work: It must treat each row, or each source, the same in any shard. Workers need it to be picklable.
        key: All else that decides the result, with a `repr` that is complete and the same in every process. Give a
            function that returns it, if it is costly.
        by_source: Whether the rows that differ only in their drafts must share a shard. `work` must then pass on the
            columns that it does not know.
        loads_model: Whether a worker can use a GPU.
        uses_store: Whether `work` saves drafts or verdicts in a `job_store`.
    """
    sharding, step = _sharding.get() or Sharding(), transform.name
    cuts, path = [_Cut(str(split), rows, sharding, by_source) for split, rows in data.items()], _folder_of(sharding)
    # A launcher's processes must all do every shard, since they draft together.
    can_keep = os.environ.get("WORLD_SIZE", "1") == "1" and (sharding.shard_folder or scratch_folder())
    is_kept = sharding.executor or (can_keep and (path.exists() or any(cut.count > 1 for cut in cuts)))
    if not (is_kept and (settings := settings_key(transform))):
        if sharding.executor:
            raise SagkitError(
                f"Workers cannot be sent the object in {step}'s settings. Give it by its path or name, or a Server as "
                "server=..."
            )
        yield from (cut.joined(_in_memory(work, shard) for shard in cut.shards()) for cut in cuts)
        return
    path.mkdir(0o700, parents=True, exist_ok=True)
    scope = repr([code_digest(), settings, key() if callable(key) else key]).encode()
    folder = ShardFolder(path, xxhash.xxh3_128_hexdigest(scope), has_workers=bool(sharding.executor))
    with job() as cleanups:
        cleanups.append(folder.clear)
    if not sharding.executor:
        if uses_store:
            folder.gather_caches()
        yield from (cut.joined(_kept(step, work, cut, folder)) for cut in cuts)
        return
    names = [[folder.add(shard) for shard in cut.shards()] for cut in cuts]
    every = [name for own in names for name in own]
    if reused := sum(map(folder.is_finished, every)):
        note(f"{step} reuses {reused:,} of {len(every):,} shard(s), which an earlier command finished.")
    if uses_store and reused < len(every):
        folder.gather_caches()
    run_on_workers(step, work, every, folder, sharding, loads_model=loads_model)
    yield from (cut.joined(map(folder.result, own)) for cut, own in zip(cuts, names, strict=True))
