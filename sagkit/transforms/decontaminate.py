"""The `decontaminate` transform, which removes training rows that leak held-out rows or contain a benchmark's."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetDict
from pydantic import Field, field_validator

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.core.settings import comma_list
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.synthetic import DEMOS
from sagkit.data.loading import Data, load_data
from sagkit.data.overlap.contamination import KINDS, SEARCHED_COLUMNS, Benchmark, BenchmarkIndex, foreign_drafts
from sagkit.data.overlap.draft_leaks import model_inputs
from sagkit.data.overlap.minhash import SIMILARITY, Similarity
from sagkit.data.overlap.split_comparison import Part, Split, SplitComparison, held_out
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import column, dataset_of, each_cell, rows_of
from sagkit.data.texts import hash_of
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.base import Transform, without_training_rows
from sagkit.transforms.shards import map_shards

# A row that goes for several reasons is counted under the first.
_PARTS: list[Part] = ["pair", "target", "source", "group"]
_NAMED = 3


def _is_local(data: object) -> bool:
    """Whether `data` names a file or folder. As in `load_data`, a catalogue name wins over a folder of that name."""
    if isinstance(data, str) and data not in ("", *catalogue(), *DEMOS):
        with suppress(OSError, RuntimeError):  # A name that is too long, or an unknown user's home.
            return Path(data).expanduser().exists()
    return isinstance(data, Path)


def _name_of(data: Data) -> str:
    """What the record calls a dataset. A path gives only its last part."""
    if isinstance(data, str | Path):
        return data.resolve().name if isinstance(data, Path) else data
    return record_of(data if isinstance(data, DatasetDict) else DatasetDict(train=data))["name"] or "dataset"


@dataclass
class _BenchmarkQueries:
    """The work on a shard, which lists the rows that contain a benchmark. Each worker indexes the benchmarks once."""

    benchmarks: list[Benchmark]
    similarity: float
    foreign_drafts: list[int]

    @cached_property
    def _index(self) -> BenchmarkIndex:
        return BenchmarkIndex(self.benchmarks, self.similarity)

    def __call__(self, shard: Shard, tally: Tally) -> Dataset:
        leaks, ids = self._index.search(shard.rows, set(self.foreign_drafts)), column(shard.rows, "id")
        for row, leak in leaks.items():
            tally.count(str(leak.benchmark), example=f"{ids[row]} has {leak.problem}")
        rows = pa.array([shard.start + row for row in leaks], pa.int64())
        causes = pa.array(
            [f"{self.benchmarks[leak.benchmark].name}_{leak.kind}" for leak in leaks.values()], pa.string()
        )
        return dataset_of(pa.table({"row": rows, "cause": causes}))


class Decontaminate(Transform):
    """Removes each training row that matches a validation or test row, or that contains a benchmark's code or text.

    Drafts that were made from a removed row's answer go with it. Held-out rows do not change otherwise.

    Args:
        by: The parts of a row that are compared with the held-out rows: any of "pair", "target", "source" and "group".
            The default is all.
        similarity: The share of two texts' tokens, from 0.8 to 1, that must lie on their longest common subsequence
            for them to be near duplicates. With None, only exact matches count.
        against: Other datasets to look for inside the training rows, with their names changed or not. Each is a
            catalogue name, a path, a Hub id or a `DatasetDict`. None of their rows is added.
        against_splits: Which of their splits to look for. By default those are validation and test, or train where a
            dataset has neither.
        from_folder: A folder that holds the upstream files of the catalogue's entries, which are then not downloaded.
    """

    name = "decontaminate"
    needs = ("source", "target", "references", "group")
    paths = ("against", "from_folder")

    by: list[Part] = Field(default=_PARTS, min_length=1)
    similarity: Similarity | None = SIMILARITY
    against: list[Any] | None = Field(default=None, min_length=1)
    against_splits: list[Split] | None = Field(default=None, min_length=1)
    from_folder: str | Path | None = None

    _lists = field_validator("by", "against_splits", mode="before")(comma_list)

    @field_validator("against", mode="before")
    @classmethod
    def _datasets(cls, given: Any) -> list[Data] | None:
        if given is None:
            return None
        listed = given if isinstance(given, str) and _is_local(given) else comma_list(given)
        datasets = list(listed) if isinstance(listed, list | tuple) else [listed]
        if not all(isinstance(data, str | Path | Dataset | DatasetDict) and data != "" for data in datasets):
            raise ValueError("each must be a catalogue name, a path, a Hub id or a DatasetDict")
        return [Path(data).expanduser() if _is_local(data) else data for data in datasets]

    def recorded_settings(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json", exclude=set(self.paths))
        # The record has no folder of upstream files, since the catalogue's names say what was in it.
        settings["against"] = self.against and list(map(_name_of, self.against))
        return {key: value for key, value in settings.items() if value or not key.startswith("against")}

    def _benchmark(self, given: Data) -> Benchmark:
        name, is_entry = _name_of(given), isinstance(given, str) and given in catalogue()
        try:
            data = load_data(given, from_folder=self.from_folder if is_entry else None)
        except SagkitError as error:
            problem = str(error).replace("--from ", "--set decontaminate.from_folder=")
            advice = " Save it first with `sagkit data get`, which takes that flag." * ("-column" in problem)
            raise SagkitError(f"decontaminate.against cannot read {name}. {problem}{advice}") from None
        splits = [split for split in self.against_splits or held_out(data) or ["train"] if split in data]
        if not splits:
            raise SagkitError(f"{name} has none of decontaminate.against_splits. It has {', '.join(data)}.")
        return Benchmark(name, [row for split in splits for row in rows_of(data[split])], record_of(data))

    @cached_property
    def _benchmarks(self) -> list[Benchmark]:
        return list(map(self._benchmark, self.against or ()))

    def _contaminated(self, train: Dataset) -> dict[str, set[int]]:
        queries = _BenchmarkQueries(self._benchmarks, self.similarity or 1, foreign_drafts(train))
        searched = train.select_columns([name for name in ("id", *SEARCHED_COLUMNS) if name in train.column_names])
        [(_, leaks, tally)] = map_shards(self, DatasetDict(train=searched), queries, lambda: hash_of(repr(queries)))
        causes = {f"{benchmark.name}_{kind}": set[int]() for benchmark in self._benchmarks for kind in KINDS}
        for row, cause in zip(each_cell(leaks, "row"), each_cell(leaks, "cause"), strict=True):
            causes[cause].add(row)
        for number, (name, problems, _) in enumerate(self._benchmarks):
            count, examples = tally.total(str(number)), ", ".join(tally.examples[str(number)][:_NAMED])
            found = f"{count:,} training row(s) contain one of {name}'s {len(problems):,} problems"
            note(f"{found}. For example, {examples}." if count else f"{found}.")
        return causes

    def _leaks(self, comparison: SplitComparison, held: list[str]) -> dict[str, set[int]]:
        parts = [part for part in _PARTS if part in self.by]
        causes = {
            f"same_{part}": {row for split in held for row in comparison.exact(part, "train", split).seen}
            for part in parts
        }
        for part in parts:
            if part != "group" and self.similarity is not None:
                matches = (comparison.near(part, "train", split, self.similarity) for split in held)
                causes[f"near_{part}"] = {row for match in matches for row in match.seen}
        return causes

    def check(self, data: DatasetDict) -> None:
        self.require_train(data)
        if not self.against and (self.against_splits or self.from_folder):
            raise SagkitError("decontaminate.against_splits and .from_folder go with decontaminate.against.")
        if not (self._benchmarks or held_out(data)):
            raise SagkitError(
                "decontaminate needs a validation or test split. Make them with `sagkit data split`, or name "
                "benchmarks, as in --set decontaminate.against=humaneval,mbpp."
            )

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self.check(data)
        if self.against:
            data = without_training_rows(data, self._contaminated(data["train"]), dropped)
        if held := held_out(data):
            comparison = SplitComparison(data)
            causes = comparison.remove_training_rows(lambda: self._leaks(comparison, held))
            data = without_training_rows(data, causes, dropped)
        return data

    def __call__(self, data: DatasetDict) -> DatasetDict:
        return model_inputs(super().__call__(data))
