"""What every transform shares: its settings, its column contract and its count of dropped rows."""

from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar

from datasets import DatasetDict

from sagkit.data.record import with_step
from sagkit.errors import SagkitError
from sagkit.progress import note
from sagkit.settings import Configured


class Transform(Configured):
    """A configured step from one `DatasetDict` to another. Its settings are pydantic fields.

    A subclass gives its `name` and the columns that it `needs` and `adds`, and implements `apply`.
    """

    needs: ClassVar[tuple[str, ...]] = ()
    adds: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        """Return new data, leaving `data` as it is. Count each removed row in `dropped`, by reason."""

    def recorded_settings(self) -> dict[str, Any]:
        """The settings as the dataset's record keeps them."""
        return self.model_dump(mode="json")

    def check_columns(self, present: set[str]) -> None:
        if missing := [name for name in self.needs if name not in present]:
            way_out = "Add the column, or put the rag or sag mode first." if missing == ["draft"] else ""
            raise SagkitError(
                f"{self.name} needs the column {missing[0]!r}, and the data has {sorted(present)}. "
                + (way_out or "Read the data with load_data.")
            )

    def __call__(self, data: DatasetDict) -> DatasetDict:
        self.check_columns(shared_columns(data))
        dropped: Counter[str] = Counter()
        result = self.apply(data, dropped)
        for cause, count in dropped.items():
            note(f"{self.name} dropped {count} row(s): {cause}.")
        step = {"name": self.name, "settings": self.recorded_settings(), "dropped": dict(dropped)}
        return with_step(result, data, step)


def shared_columns(data: DatasetDict) -> set[str]:
    if not (isinstance(data, DatasetDict) and data):
        raise SagkitError("A transform takes a DatasetDict with at least one split, as load_data gives.")
    return set.intersection(*(set(rows.column_names) for rows in data.values()))
