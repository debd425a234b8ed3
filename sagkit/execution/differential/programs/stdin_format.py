"""Inferring the format of a program's standard input from samples: its fields, and the counts that give their sizes."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

Fields = list[list[str]]  # One input: the words of each field.
_Lines = Sequence[Sequence[str]]
_MAX_COLUMNS, _MAX_FIELDS, _MAX_TRIALS = 6, 40, 500
# A count n may announce n, n - 1, n + 1 or 2n things.
_SCALES = ((1, 0), (1, -1), (1, 1), (2, 0))


class Size(NamedTuple):
    """`times` the count in a `field`, `plus` a constant. With no field, it is the constant."""

    plus: int
    field: int | None = None
    times: int = 1

    def of(self, fields: Fields) -> int:
        return self.plus if self.field is None else self.times * int(fields[self.field][0]) + self.plus


_ONE = Size(1)


class Block(NamedTuple):
    """`rows` lines of `width` words. With no width the lines are irregular, and each is kept whole as one word."""

    rows: Size
    width: Size | None

    @property
    def columns(self) -> int:
        """How many fields it has. A few fixed columns are a field each, and a list or a matrix is one."""
        is_table = self.width and self.width.field is None and 0 < self.width.plus <= _MAX_COLUMNS
        return self.width.plus if self.width and is_table else 1

    @property
    def is_scalar(self) -> bool:
        return self.rows == _ONE and self.width == Size(self.columns)

    def field_length(self, fields: Fields) -> int:
        return self.rows.of(fields) * (self.width.of(fields) if self.width else 1) // self.columns


class Format(NamedTuple):
    """The blocks that all the `samples` consist of."""

    blocks: tuple[Block, ...]
    samples: list[Fields]

    @property
    def owners(self) -> list[int]:
        """For each field, the number of its block."""
        return [number for number, block in enumerate(self.blocks) for _ in range(block.columns)]

    def sizes(self) -> Iterator[Size]:
        """The sizes that the counts in these blocks could give."""
        scalars = [field for field, owner in enumerate(self.owners) if self.blocks[owner].is_scalar]
        counts = [at for at in scalars if all(re.fullmatch("[0-9]{1,6}", fields[at][0]) for fields in self.samples)]
        return (Size(plus, field, times) for times, plus in _SCALES for field in counts)

    def text(self, fields: Fields) -> str:
        lines, remaining = [], iter(fields)
        for block in self.blocks:
            words = (word for row in zip(*islice(remaining, block.columns), strict=True) for word in row)
            width = block.width.of(fields) if block.width else 1
            lines += [" ".join(islice(words, width)) for _ in range(block.rows.of(fields))]
        return "".join(f"{line}\n" for line in lines)


class _Parse(NamedTuple):
    """The format so far, and each sample's lines that are left."""

    format: Format
    rest: list[_Lines]

    def after(self, block: Block) -> "_Parse | None":
        """None if some sample does not go on with this block."""
        samples, rest = [], []
        for fields, lines in zip(self.format.samples, self.rest, strict=True):
            count, width = block.rows.of(fields), block.width and block.width.of(fields)
            rows = lines[:count] or [[]] * (count == 1 and width == 0)  # An empty last line may have been cut.
            if len(rows) != count or (block.width and any(len(row) != width for row in rows)):
                return None
            words = [word for row in rows for word in (row if block.width else [" ".join(row)])]
            samples.append([*fields, *(words[column :: block.columns] for column in range(block.columns))])
            rest.append(lines[count:])
        return _Parse(Format((*self.format.blocks, block), samples), rest)

    def candidates(self) -> Iterator[Block]:
        """The blocks that may come next, those that a count explains first."""
        sizes = list(self.format.sizes())
        sizes = [size for size in sizes if max(map(size.of, self.format.samples)) > 1]
        widths = [*sizes, *map(Size, sorted({len(lines[0]) for lines in self.rest if lines}))]
        yield from (Block(_ONE, size) for size in sizes)
        yield from (Block(rows, width) for rows in sizes for width in widths)
        yield from (Block(_ONE, width) for width in widths if width.field is None)
        yield from (Block(rows, None) for rows in sizes)


def _score(found: Format) -> int:
    """A shorter description is likelier, and a count that is taken as it stands is likelier than a scaled one."""
    sizes = [size for block in found.blocks for size in block if size and size.field is not None]
    scaled = [size for size in sizes if size != Size(0, size.field)]
    unproven = sum(len(set(map(size.of, found.samples))) == 1 for size in scaled)  # It may fit by chance.
    return 2 * len(found.blocks) + len(scaled) + 2 * unproven + 3 * sum(block.width is None for block in found.blocks)


def infer_format(samples: Sequence[str]) -> Format | None:
    """The simplest format that fits every sample. None if there is none, or if it would not write them back."""
    texts = [[line.rstrip() for line in sample.rstrip().split("\n")] for sample in samples]
    if not texts or any(line != " ".join(line.split()) for lines in texts for line in lines):
        return None
    pending = [_Parse(Format((), [[] for _ in texts]), [[line.split() for line in lines] for lines in texts])]
    complete = []
    for _ in range(_MAX_TRIALS):
        if not pending:
            break
        if not any((parse := pending.pop()).rest):
            complete.append(parse.format)
        elif len(parse.format.owners) < _MAX_FIELDS:
            pending += reversed(list(filter(None, map(parse.after, islice(parse.candidates(), _MAX_TRIALS)))))
    return min(complete, key=_score, default=None)
