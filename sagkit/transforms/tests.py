"""Test generation: rows without tests get assertions that record what their Python answer does."""

import json
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
from datasets import Dataset, DatasetDict
from pydantic import Field

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import column, each_cell, table_of, with_columns
from sagkit.execution.differential.assertions import generate_tests
from sagkit.execution.rows import scored_row
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Transform, without_training_rows
from sagkit.transforms.shards import map_shards

_READ = ("source", "target", "references", "tests", "public_tests", "entry_point", "code_prefix", "code_suffix")


def _has_tests(cell: object) -> bool:
    return bool(cell.strip() not in ("", "[]", "null") if isinstance(cell, str) else cell)


def _with_tests(rows: Dataset, name: str, made: Sequence[Sequence[str]]) -> Dataset:
    """A column keeps its type. Text, as a spreadsheet has it, gets a JSON list."""
    given = column(rows, name) if name in rows.column_names else [None] * len(rows)
    kind = table_of(rows).schema.field(name).type if name in rows.column_names else pa.null()
    if kind not in (pa.null(), pa.list_(pa.null()), pa.list_(pa.string())):
        texts = [old if isinstance(old, str | None) else json.dumps(old) for old in given]
        cells = pa.array([json.dumps(new) if new else old for new, old in zip(made, texts, strict=True)], pa.string())
    else:
        cells = pa.array([new or old for new, old in zip(made, given, strict=True)], pa.list_(pa.string()))
    return with_columns(rows, {name: pa.chunked_array([cells])})


class MakeTests(Transform):
    """Adds `tests` to rows that have none, by running their Python `target` on generated inputs in the sandbox.

    Args:
        count: The most tests that a row gets.
        public: How many more it gets as its `public_tests`.
        seed: The seed of the generated inputs.
        drop_untested: Remove the training rows that are left with no test.
        execution: The sandbox's limits.
    """

    name = "tests"
    needs = ("source", "target")
    adds = ("tests",)

    count: int = Field(default=8, ge=2, le=100)
    public: int = Field(default=0, ge=0, le=100)
    seed: int = 0
    drop_untested: bool = False
    execution: Execution = Execution()

    def _tested(self, shard: Shard, tally: Tally) -> Dataset:
        (split, start, rows), toolchain = shard, self._toolchain(shard.data)
        read = table_of(rows.select_columns([name for name in _READ if name in rows.column_names])).to_pylist()
        for row in read:  # The target comes first, as it is the answer that is recorded.
            row["references"] = list(dict.fromkeys([row["target"], *(row.get("references") or ())]))
        items = [scored_row(f"{split} row {number}", row) for number, row in enumerate(read, start + 1)]
        lacking = [at for at, item in enumerate(items) if not _has_tests(item.tests)]
        results = generate_tests(toolchain, [items[at] for at in lacking], self.count + self.public, self.seed)
        hidden: list[Sequence[str]] = [[] for _ in items]
        public: list[Sequence[str]] = [[] for _ in items]
        for at, (tests, skip_reason) in zip(lacking, results, strict=True):
            tally.count("lacking", skip_reason or "")
            shown = 0 if _has_tests(items[at].public_tests) else min(self.public, len(tests) // 2)
            public[at], hidden[at] = tests[:shown], tests[shown:]
        rows = _with_tests(rows, "tests", hidden)
        return _with_tests(rows, "public_tests", public) if self.public else rows

    def check(self, data: DatasetDict) -> None:
        self._toolchain(data)

    def _toolchain(self, data: DatasetDict) -> Toolchain:
        if (language := language_of(record_of(data))) not in (None, "python"):
            raise SagkitError(f"Tests can be made only for Python functions, and these answers are {language}.")
        return Toolchain("python", self.execution)

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        result = DatasetDict()
        for split, rows, tally in map_shards(self, data, self._tested):
            result[split] = rows
            if lacking := tally.total("lacking"):
                made = (reasons := tally.counts["lacking"]).pop("", 0)
                causes = "; ".join(f"in {count:,} it {reason}" for reason, count in reasons.most_common())
                note(
                    f"{split}: made tests for {made:,} of the {lacking:,} rows that had "
                    f"none.{causes and f' The answer gives none for the rest: {causes}.'}"
                )
        if not self.drop_untested:
            return result
        self.require_train(result)
        untested = (at for at, cell in enumerate(each_cell(result["train"], "tests")) if not _has_tests(cell))
        return without_training_rows(result, {"untested": untested}, dropped)
