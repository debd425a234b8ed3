"""A shard, the work that maps it, and what that work counts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from datasets import Dataset, DatasetDict

MAX_EXAMPLES = 10


class Shard(NamedTuple):
    """Some `rows` of a split, which carry the dataset's record. The first of them is the split's row `start`."""

    split: str
    start: int
    rows: Dataset

    @property
    def data(self) -> DatasetDict:
        return DatasetDict({self.split: self.rows})


@dataclass
class Tally:
    """Counts by kind and label, with the first examples of each kind. Those of a split's shards add up.

    A shard that is not `is_final` had a passing fault, such as a failed request, so a rerun does it again.
    """

    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    examples: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    is_final: bool = True

    def count(self, kind: str, label: str = "", amount: int = 1, *, example: str | None = None) -> None:
        self.counts[kind][label] += amount
        if example is not None and len(self.examples[kind]) < MAX_EXAMPLES:
            self.examples[kind].append(example)

    def total(self, kind: str) -> int:
        return self.counts[kind].total()

    def add(self, other: "Tally") -> None:
        for kind, counts in other.counts.items():
            self.counts[kind].update(counts)
        for kind, examples in other.examples.items():
            self.examples[kind] = [*self.examples[kind], *examples][:MAX_EXAMPLES]


# It returns the shard's new rows. A worker gets it by pickle, once, so it may cache a model.
Work = Callable[[Shard, Tally], Dataset]
