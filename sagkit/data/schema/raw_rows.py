"""Rows on their way from a reader to the row schema, which can be read many times and need not fit in memory."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from tempfile import SpooledTemporaryFile
from weakref import finalize

from sagkit.data.schema.columns import RawRow, folded
from sagkit.data.schema.tables import IN_MEMORY_BYTES, ROWS_PER_READ, scratch_errors, scratch_folder
from sagkit.data.schema.text import check_storable


class RawRows:
    """It takes all `rows` at once. Past a size, they wait in an unnamed file.

    Attributes:
        shapes: The column names of each row, with no repeats.
    """

    def __init__(self, rows: Iterable[RawRow]) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES // 4, dir=scratch_folder())  # noqa: SIM115
        finalize(self, self._file.close)
        self._ends, self._count, self.shapes, waiting = [0], 0, dict[tuple[str, ...], None](), iter(rows)
        while some := [(place, dict(values)) for place, values in islice(waiting, ROWS_PER_READ)]:
            try:
                with scratch_errors():
                    self._file.write(pickle.dumps(some))
            except RecursionError:
                for place, values in some:
                    check_storable(list(values.values()), "a cell", place)
                raise
            self._ends.append(self._file.tell())
            self._count += len(some)
            self.shapes |= dict.fromkeys(tuple(values) for _, values in some)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[RawRow]:
        for start, end in pairwise(self._ends):
            self._file.seek(start)
            yield from map(RawRow._make, pickle.loads(self._file.read(end - start)))

    @property
    def names(self) -> list[str]:
        """The columns that any row has."""
        return list(dict.fromkeys(name for shape in self.shapes for name in shape))

    @property
    def folded_names(self) -> dict[str, str]:
        return {folded(name): name for name in self.names}
