"""Transforms in a row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from datasets import DatasetDict

from sagkit.errors import SagkitError
from sagkit.plugins import load_plugin
from sagkit.settings import flatten, overridden
from sagkit.transforms.base import Transform, shared_columns


class Pipeline:
    """Applies transforms in order, after checking that each will find the columns that it needs."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)

    @classmethod
    def from_names(cls, names: Sequence[str], settings: Mapping[str, Any] | None = None) -> Self:
        """Registered transforms by name, with settings such as `{"rag.rank": 2}`."""
        kinds = [load_plugin("transform", name) for name in names]
        for key in flatten(settings or {}):
            mode, dot, _ = key.partition(".")
            if mode not in names or not dot:
                raise SagkitError(f"Unknown setting {key}. Write MODE.KEY, for a mode in use: {', '.join(names)}.")
        nested = overridden({}, settings or {})
        return cls(kind(**nested.get(name, {})) for name, kind in zip(names, kinds, strict=True))

    def __call__(self, data: DatasetDict) -> DatasetDict:
        present = shared_columns(data)
        for transform in self.transforms:
            transform.check_columns(present)
            present |= set(transform.adds)
        for transform in self.transforms:
            data = transform(data)
        return data
