"""Tokenized training examples in a spilled table, so that a large epoch is not held as Python objects."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, count
from typing import overload

import numpy as np
import pyarrow as pa
from datasets import Dataset

from sagkit.data.schema.rows import batches_of
from sagkit.data.schema.tables import release_pages, spilled
from sagkit.generators.base import Generator
from sagkit.models.batches import Example

_READS_PER_RELEASE = 1024


class TokenizedRows(Sequence[Example]):
    """The examples of each of `parts` in turn. Their ids are views of the table, which is read only when they are used.

    Attributes:
        truncated: How many of the inputs were truncated.
    """

    def __init__(self, generator: Generator, parts: Sequence[Dataset]) -> None:
        self.truncated, self._reads = 0, count(1)
        # Where each example's inputs start and where its labels do, among all the ids.
        self._edges = array("q", [0])

        def tables() -> Iterator[pa.Table]:
            for batch in (batch for rows in parts for batch in batches_of(rows)):
                examples, truncated = generator.examples(batch)
                self.truncated, ids, start = self.truncated + truncated, array("i"), self._edges[-1]
                for side in (side for example in examples for side in (example.inputs, example.labels)):
                    ids.extend(side)
                    self._edges.append(start + len(ids))
                yield pa.table({"id": np.array(ids, np.int32)})

        self._chunks = [chunk.to_numpy().data for chunk in spilled(tables())["id"].chunks]
        self._starts = [0, *accumulate(map(len, self._chunks))]

    def __len__(self) -> int:
        return len(self._edges) // 2

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        if isinstance(number := range(len(self))[index], range):
            return [self[at] for at in number]
        if next(self._reads) % _READS_PER_RELEASE == 0:
            release_pages()
        first, middle, end = self._edges[2 * number : 2 * number + 3]
        chunk = bisect_right(self._starts, first) - 1
        ids = self._chunks[chunk][first - self._starts[chunk] : end - self._starts[chunk]]
        return Example(ids[: middle - first], ids[middle - first :])
