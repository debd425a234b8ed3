"""Arrow tables that may be larger than memory, which lie in unnamed, memory-mapped files in the cache folder."""

import errno
import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from tempfile import TemporaryFile, gettempdir
from typing import TypeAlias
from weakref import WeakSet

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sagkit.core.errors import SagkitError
from sagkit.core.store import cache_folder

RowNumbers: TypeAlias = Sequence[int] | NDArray[np.integer]
IN_MEMORY_BYTES = 32 * 2**20
# Readers take this many rows at a time, which is few even if they are large, and join them into chunks.
ROWS_PER_READ, _CHUNK_ROWS, _CHUNK_BYTES = 128, 8192, 4 * 2**20
_CHUNKS_PER_RELEASE, _CELL_BYTES = 4, 8
_maps: WeakSet[mmap.mmap] = WeakSet()


def scratch_folder() -> str | None:
    """Where large temporary files go: the cache if it can be written, since the system's folder is often in memory."""
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return str(cache_folder()) if os.access(cache_folder(), os.W_OK) else None


@contextmanager
def scratch_errors() -> Iterator[None]:
    """Say which disk is full, since a file with no name cannot be found there."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or error.filename:
            raise
        where = scratch_folder() or gettempdir()
        raise SagkitError(f"{where} has no room for this data. Set SAGKIT_CACHE to a folder that has.") from None


def release_pages() -> None:
    """Take the mapped pages that have been read out of this process's memory. They come back if they are read again."""
    for mapped in list(_maps):
        mapped.madvise(mmap.MADV_DONTNEED)


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    # A column may be null in one table, and have a type in the next.
    return pa.concat_tables(tables, promote_options="permissive")


def in_chunks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables of one schema, joined into fewer."""
    held, rows, size = [], 0, 0
    for table in tables:
        held.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield pa.concat_tables(held).combine_chunks()
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


def _cell_bytes(cells: pa.Array) -> NDArray[np.int64]:
    sizes, kind = np.full(len(cells), _CELL_BYTES), cells.type
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        sizes += pc.binary_length(cells).fill_null(0).to_numpy()
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        ends = np.cumsum(pc.list_value_length(cells).fill_null(0).to_numpy())
        sizes += np.diff(np.append(0, np.cumsum(_cell_bytes(cells.flatten())))[ends], prepend=0)
    elif pa.types.is_struct(kind):
        sizes += sum(map(_cell_bytes, cells.flatten()))
    return sizes


def row_bytes(table: pa.Table) -> NDArray[np.float32]:
    """About how large each row is. It does not depend on how the table lies in memory."""
    sizes, start = np.empty(len(table), np.float32), 0
    for chunk in table.to_batches():
        sizes[start : (start := start + len(chunk))] = sum(map(_cell_bytes, chunk.columns))
        release_pages()
    return sizes


def spilled(tables: Iterable[pa.Table]) -> pa.Table:
    """Join one or more tables. Past `IN_MEMORY_BYTES` they go to a file, which vanishes with the result."""
    waiting, held, size = iter(tables), [], 0
    for table in waiting:
        held.append(table)
        if (size := size + table.nbytes) > IN_MEMORY_BYTES:
            break
    else:
        return _joined(held)
    with scratch_errors(), TemporaryFile(dir=scratch_folder()) as file:
        ends = [0]
        while (table := held.pop(0) if held else next(waiting, None)) is not None:
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            ends.append(file.tell())
        file.flush()
        _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    for start, end in pairwise(ends):
        held.append(pa.ipc.open_stream(pa.py_buffer(mapped)[start:end]).read_all())
        mapped.madvise(mmap.MADV_DONTNEED)
    return _joined(held)


def take_rows(table: pa.Table, numbers: RowNumbers) -> pa.Table:
    """The rows with these numbers, in this order. pyarrow's own `take` first copies each whole column."""
    wanted, chunks = np.asarray(numbers, np.int64), table.to_batches()
    order, starts = np.argsort(wanted, kind="stable"), np.cumsum([0, *map(len, chunks)])
    ordered, parts = wanted[order], list[pa.RecordBatch]()
    for chunk, start, (first, end) in zip(chunks, starts, pairwise(np.searchsorted(ordered, starts)), strict=False):
        if first < end:
            parts.append(chunk.take(ordered[first:end] - start))
            if len(parts) % _CHUNKS_PER_RELEASE == 0:
                release_pages()
    return pa.Table.from_batches(parts, table.schema).take(np.argsort(order))
