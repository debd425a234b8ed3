"""The base class of dataset transforms, which checks their columns and records their settings and dropped rows."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.progress import note
from sagkit.core.records import Record
from sagkit.core.settings import Configured
from sagkit.data.schema.judgements import count_sources
from sagkit.data.schema.record import Step, require_dataset, with_step
from sagkit.data.schema.rows import selected

_HOW_TO_ADD = {
    "draft": "Add the column, or put the rag or sag mode first.",
    "draft_verdict": "Put the verify mode before it, and after any sag or rag.",
}


class NoRowsLeftError(SagkitError):
    """A step would remove every training row."""


class Outcome(NamedTuple):
    """A step's rows, and any figures to keep in the dataset's record."""

    data: DatasetDict
    summary: Record | None = None


class Transform(Configured):
    """The base class of a step from one `DatasetDict` to another. Call an instance on a dataset to apply it.

    A subclass implements `apply`, and declares its settings as pydantic fields, which become keyword arguments.

    Attributes:
        name: What `sagkit augment --mode` and the dataset's record call it.
        needs: The columns that it reads.
        adds: The columns that it adds.
        removed_columns: The columns that it removes.
        paths: The settings that may name a file or folder, or a list of them. A pipeline file keeps them relative, and
            the dataset's record keeps only their last part.
    """

    needs: ClassVar[tuple[str, ...]] = ()
    adds: ClassVar[tuple[str, ...]] = ()
    removed_columns: ClassVar[tuple[str, ...]] = ()
    paths: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        """Do the transform's work.

        Args:
            data: The input, which must be left as it is.
            dropped: A counter to which each removed row is added, under its reason.
        """

    def check(self, data: DatasetDict) -> None:
        """Raise any error that can be foreseen. A pipeline calls this for every step before it runs the first.

        Args:
            data: The pipeline's input, which has the splits and the record but not yet what earlier steps add.
        """

    def followed_by(self, later: Sequence["Transform"]) -> "Transform":
        """The transform that a pipeline runs in place of this one, for a step that works with the `later` ones."""
        return self

    def outcome(self, data: DatasetDict, dropped: Counter[str]) -> Outcome:
        """`apply`, for a step that has a summary too."""
        return Outcome(self.apply(data, dropped))

    def recorded_settings(self) -> dict[str, Any]:
        """The settings as the dataset's record keeps them."""
        settings = self.model_dump(mode="json", exclude=set(self.paths))
        for key in self.paths:
            if isinstance(value := getattr(self, key), str | Path | list):
                settings[key] = map_paths(last_part, value)
        return settings

    def require_train(self, data: DatasetDict) -> None:
        if not len(data.get("train", ())):
            raise SagkitError(f"{self.name} works from the train split, and the data has rows only in {list(data)}.")

    def check_columns(self, present: set[str]) -> None:
        if missing := [name for name in self.needs if name not in present]:
            advice = _HOW_TO_ADD.get(missing[0], "Read the data with load_data.")
            raise SagkitError(
                f"{self.name} needs the column {missing[0]!r}, and the data has {sorted(present)}. {advice}"
            )

    @job()
    def __call__(self, data: DatasetDict) -> DatasetDict:
        self.check_columns(shared_columns(data))
        dropped: Counter[str] = Counter()
        result, summary = self.outcome(data, dropped)
        if dropped.total():
            causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.items() if count)
            note(f"{self.name} dropped {dropped.total():,} row(s): {causes}.")
        step = Step(name=self.name, settings=self.recorded_settings(), dropped=dict(dropped))
        if summary:
            step["summary"] = summary.as_dict()
        train = result.get("train")
        if train and (sources := count_sources(train)) < len(train):
            step["sources"] = sources
        return with_step(result, data, step)


def map_paths(change: Callable[[str | Path], str], value: Any) -> Any:
    """A path setting with `change` applied to each path in it. It may also hold objects, which become None."""
    if isinstance(value, list):
        return [map_paths(change, item) for item in value]
    return change(value) if isinstance(value, str | Path) else None


def last_part(name: str | Path) -> str:
    """A file's or folder's own name. Any other name, such as a Hub id, stays whole."""
    path = Path(name).expanduser()
    return path.resolve().name if path.exists() else str(name)


def without_training_rows(data: DatasetDict, causes: Mapping[str, Iterable[int]], dropped: Counter[str]) -> DatasetDict:
    """`data` without these row numbers of train. Each is counted under the first cause that has it."""
    is_kept = np.ones(len(data["train"]), bool)
    for cause, rows in causes.items():
        before = int(is_kept.sum())
        is_kept[np.fromiter(rows, np.int64)] = False
        dropped[cause] += before - int(is_kept.sum())
    if not is_kept.any():
        raise NoRowsLeftError(
            "That would remove every training row. Check that train is not a copy of a held-out split."
        )
    return DatasetDict({**data, "train": selected(data["train"], np.flatnonzero(is_kept))})


def shared_columns(data: DatasetDict) -> set[str]:
    require_dataset(data)
    return set.intersection(*(set(rows.column_names) for rows in data.values()))
