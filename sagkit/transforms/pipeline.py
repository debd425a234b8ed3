"""A sequence of dataset transforms, which can be saved to and loaded from a TOML file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import tomli_w
from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.plugins import load_plugin
from sagkit.core.settings import flatten, with_overrides
from sagkit.core.storage import new_file, require_new_file
from sagkit.data.schema.text import read_toml
from sagkit.sharding.settings import Sharding
from sagkit.transforms.base import Transform, map_paths, shared_columns
from sagkit.transforms.shards import sharded_by

# TOML has no null, so a file spells it as `--set` does.
_NONE = "none"


def read_steps(steps: Any, folder: Path, where: str) -> list[dict[str, Any]]:
    """Validate a file's `[[steps]]`, and resolve the paths in them against the file's `folder`."""
    if not (isinstance(steps, list) and all(isinstance(step, dict) and "mode" in step for step in steps)):
        raise SagkitError(f'{where}: each step must be a [[steps]] table with a mode, such as mode = "dedup".')
    read = []

    def beside(name: str | Path) -> str:
        return str(folder / name if (folder / name).exists() else name)

    for step in steps:
        paths = load_plugin("transform", str(step["mode"])).paths
        values = {key: None if value == _NONE and key != "mode" else value for key, value in step.items()}
        read.append(values | {key: map_paths(beside, values[key]) or values[key] for key in paths if key in values})
    return read


def _written(transform: Transform, folder: Path) -> dict[str, Any]:
    """Every setting, defaults included, so that the file gives the same rows if a default changes."""
    paths = {key: getattr(transform, key) for key in transform.paths}
    values = transform.model_dump(mode="json", exclude=set(paths))

    def relative(name: str | Path) -> str:
        path = Path(name).expanduser()
        return os.path.relpath(path.resolve(), folder) if path.exists() else str(name)

    for key, value in paths.items():
        if not all(isinstance(item, str | Path | None) for item in (value if isinstance(value, list) else [value])):
            raise SagkitError(f"{transform.name}.{key} is an object, which a file cannot hold. Give it as a path.")
        values[key] = map_paths(relative, value)
    for key, value in values.items():
        if isinstance(value, dict):
            values[key] = {inner: leaf for inner, leaf in value.items() if leaf is not None}
        if value == _NONE:
            raise SagkitError(f"{transform.name}.{key} is the text {_NONE!r}, which a file reads as no value.")
    return {"mode": transform.name} | {key: _NONE if value is None else value for key, value in values.items()}


def _merged(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The overrides, in which a group of limits keeps those that the step gives and they do not."""
    limits = values.get("execution")
    return (
        {**overrides, "execution": limits | overrides.get("execution", {})}
        if isinstance(limits, dict)
        else {**overrides}
    )


class Pipeline:
    """Applies `transforms` in order, after checking that each will find its columns. Call it on a dataset."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)

    @classmethod
    def from_names(cls, names: Sequence[str], settings: Mapping[str, Any] | None = None) -> Self:
        """Build a pipeline from the names of transforms.

        Args:
            names: Built-in or plugin transforms, such as `["rag", "review"]`.
            settings: Values such as `{"rag.rank": 2}`, which override those of every step of that mode.
        """
        return cls.from_steps([{"mode": name} for name in names], settings)

    @classmethod
    def from_steps(cls, steps: Sequence[Mapping[str, Any]], settings: Mapping[str, Any] | None = None) -> Self:
        """Build a pipeline from a mapping for each step.

        Args:
            steps: Each step's mode and settings, such as `{"mode": "rag", "rank": 2}`.
            settings: Values such as `{"rag.rank": 2}`, which override those of every step of that mode.
        """
        names = [step["mode"] for step in steps]
        kinds = [load_plugin("transform", name) for name in names]
        for key in flatten(settings or {}):
            mode, dot, _ = key.partition(".")
            if mode not in names or not dot:
                raise SagkitError(f"Unknown setting {key}. Write MODE.KEY, for a mode in use: {', '.join(names)}.")
        nested = with_overrides({}, settings or {})
        given = [{key: value for key, value in step.items() if key != "mode"} for step in steps]
        return cls(
            kind(**values | _merged(values, nested.get(name, {})))
            for name, kind, values in zip(names, kinds, given, strict=True)
        )

    @classmethod
    def load(cls, path: str | Path, settings: Mapping[str, Any] | None = None) -> Self:
        """Read a pipeline file.

        Args:
            path: A TOML file of `[[steps]]` tables, as `save` writes.
            settings: Values such as `{"rag.rank": 2}`, which override those of every step of that mode.
        """
        return cls.from_steps(read_pipeline(Path(path).expanduser()), settings)

    def save(self, path: str | Path) -> None:
        """Write a new TOML file at `path`, for `load` and `augment --pipeline`. Paths in it are relative to it."""
        file = Path(path).expanduser()
        require_new_file(file)
        text = tomli_w.dumps({"steps": [_written(transform, file.resolve().parent) for transform in self.transforms]})
        with new_file(file) as partial:
            partial.write_text(text, encoding="utf-8")

    @job()
    def __call__(self, data: DatasetDict, sharding: Sharding | None = None) -> DatasetDict:
        """Apply the transforms.

        Args:
            data: A dataset from `load_data`.
            sharding: How to run the row-wise transforms. By default this process runs one shard after another.
        """
        present = shared_columns(data)
        transforms = [own.followed_by(self.transforms[at + 1 :]) for at, own in enumerate(self.transforms)]
        for transform in transforms:
            transform.check_columns(present)
            transform.check(data)
            present = (present - set(transform.removed_columns)) | set(transform.adds)
        with sharded_by(sharding):
            for transform in transforms:
                data = transform(data)
        return data


def read_pipeline(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        raise SagkitError(f"There is no pipeline file {path}.")
    values = read_toml(path)
    if set(values) != {"steps"} or not values["steps"]:
        raise SagkitError(f"{path} must hold [[steps]] tables and nothing else, and it has {list(values)}.")
    return read_steps(values["steps"], path.parent, str(path))
