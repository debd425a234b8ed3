"""The experiment file format: a grid of methods, settings and seeds, and of ways to evaluate each run."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PositiveInt

from sagkit.core.errors import SagkitError, choices
from sagkit.core.settings import Settings, flatten
from sagkit.data.schema.text import read_toml
from sagkit.execution.settings import Execution
from sagkit.inference.config import MAX_HITS, MAX_ROUNDS
from sagkit.reviewers.controls import Masks
from sagkit.trainers.setup.settings import Threshold

_SHIPPED = Path(__file__).parent
_MAX_SYSTEMS = 1000


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


_OneOrMore = BeforeValidator(_as_list), Field(min_length=1)


class Evaluations(Settings):
    """Keywords of `evaluate`, each with the values to try."""

    rounds: Annotated[list[Annotated[int, Field(ge=0, le=MAX_ROUNDS)]], *_OneOrMore] | None = None
    hits: Annotated[list[Annotated[int, Field(ge=1, le=MAX_HITS)]], *_OneOrMore] | None = None
    oracle_rerank: Annotated[list[bool], *_OneOrMore] | None = None
    retrieval_rank: Annotated[list[Annotated[int, Field(ge=1)]], *_OneOrMore] | None = None
    threshold: Annotated[list[Threshold], *_OneOrMore] | None = None
    masks: Annotated[list[Masks], *_OneOrMore] | None = None


class System(Settings):
    """One way to evaluate a run, as keywords of `evaluate`. Its baseline is the system `against`, or the first."""

    rounds: int | None = Field(default=None, ge=0, le=MAX_ROUNDS)
    threshold: Threshold | None = None
    masks: Masks | None = None
    budget: int | None = Field(default=None, ge=1, le=MAX_ROUNDS)
    resample: bool | None = None
    repair: bool | None = None
    verify: bool | None = None
    temperature: float | None = Field(default=None, gt=0, le=10)
    against: str | None = None


ArmName = Literal["seed", "unfiltered", "verified", "human"]


class Arm(Settings):
    """One arm of self-training. Its last training is repeated with `more_seeds`, and it is tested `against` an arm."""

    more_seeds: list[int] = Field(default=[], max_length=100)
    against: ArmName | None = None


class Cell(NamedTuple):
    """One training run of the grid. Cells of the same `kind` differ only in their seeds."""

    method: str
    settings: dict[str, Any]
    kind: str
    name: str


def _points(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def name_of(*parts: str, values: Mapping[str, Any]) -> str:
    """Join `parts` and `values` into a name that is a valid file name on any system."""
    words = [*parts, *(f"{key}={value}".lower() for key, value in values.items())]
    return ",".join(re.sub(r"[^\w.=-]+", "_", word) for word in words)


def _parse_none(value: Any) -> Any:
    """Read "none" as None, as `--set` does, since TOML has no null."""
    return None if value == "none" else value


_Dotted = BeforeValidator(lambda table: flatten(table) if isinstance(table, dict) else table)


class Grid(Settings):
    methods: Annotated[list[str], *_OneOrMore]
    seeds: Annotated[list[int], *_OneOrMore] | None = None
    recipe: str | None = None
    equal_steps: bool = False
    set: Annotated[dict[str, Any], _Dotted] = Field(default={})
    vary: Annotated[dict[str, Annotated[list[Any], *_OneOrMore]], _Dotted] = Field(default={})
    evaluate: Evaluations = Evaluations()
    systems: dict[str, System] = Field(default={})
    arms: dict[ArmName, Arm] = Field(default={})
    labelled: PositiveInt | None = None
    split: Literal["validation", "test"] | None = None
    execute: Execution | None = None

    def shared(self) -> dict[str, Any]:
        return {key: _parse_none(value) for key, value in self.set.items()}

    def cells(self) -> list[Cell]:
        if self.arms:
            return [
                Cell("selftrain", seed, name, name_of(name, values=seed))
                for name, arm in self.arms.items()
                for seed in ({}, *({"seed": number} for number in arm.more_seeds))
            ]
        return [
            Cell(
                method,
                {key: _parse_none(value) for key, value in (point | seed).items()},
                name_of(method, values=point),
                name_of(method, values=point | seed),
            )
            for method in self.methods
            for point in _points(self.vary)
            for seed in _points({"seed": self.seeds} if self.seeds else {})
        ]

    def baseline(self, system: str, cell: Cell) -> tuple[str, str] | None:
        """The system and the run that one is tested against, if those are not the experiment's first."""
        if other := self.systems and self.systems[system].against:
            return other, cell.name
        other = next((arm.against for name, arm in self.arms.items() if name == cell.kind), None)
        return (system, other) if other else None

    def evaluations(self) -> list[tuple[str, dict[str, Any]]]:
        """Return each way to evaluate a run, as a distinguishing name and the keywords of `evaluate`."""
        if self.systems:
            return [
                (name, system.model_dump(exclude_none=True, exclude={"against"}))
                for name, system in self.systems.items()
            ]
        axes = self.evaluate.model_dump(exclude_none=True)
        return [
            (name_of(values={key: options[key] for key in options if len(axes[key]) > 1}), options)
            for options in _points(axes)
        ]


def shipped_experiments() -> dict[str, Path]:
    return {path.stem: path for path in _SHIPPED.glob("*.toml")}


def _check_arms(grid: Grid, experiment: str | Path) -> None:
    if grid.arms and (grid.methods != ["selftrain"] or grid.seeds or grid.vary or grid.equal_steps):
        raise SagkitError(f'{experiment} has [arms], so it takes methods = ["selftrain"] and no seeds or [vary].')
    if "human" in grid.arms and not grid.labelled:
        raise SagkitError(f"The human arm needs answers that the loop is denied. Add `labelled` to {experiment}.")
    for name, arm in grid.arms.items():
        if arm.against and arm.against not in grid.arms.keys() - {name}:
            raise SagkitError(f"In {experiment}, {name} is against {arm.against!r}, which is no other arm.")


def read_grid(experiment: str | Path) -> Grid:
    shipped = shipped_experiments()
    path = shipped.get(experiment) if isinstance(experiment, str) else None
    path = path or Path(experiment).expanduser()
    if not path.is_file():
        raise SagkitError(f"There is no experiment or TOML file {experiment}. {choices(str(experiment), shipped)}")
    try:
        grid = Grid.checked(read_toml(path))
    except SagkitError as error:
        raise SagkitError(f"In {experiment}: {error}") from None
    _check_arms(grid, experiment)
    axes: list[list[Any]] = [
        grid.cells() if grid.arms else grid.methods,
        grid.seeds or [0],
        *grid.vary.values(),
        list(grid.systems) or [0],
        *grid.evaluate.model_dump(exclude_none=True).values(),
    ]
    if not 2 <= (count := prod(map(len, axes))) <= _MAX_SYSTEMS:
        raise SagkitError(f"{experiment} has {count:,} system(s) to compare, and may have from 2 to {_MAX_SYSTEMS:,}.")
    if grid.systems and grid.evaluate != Evaluations():
        raise SagkitError(f"{experiment} has both [systems] and [evaluate]. Keep one.")
    for name, system in grid.systems.items():
        if system.against and system.against not in grid.systems.keys() - {name}:
            raise SagkitError(f"In {experiment}, {name} is against {system.against!r}, which is no other system.")
    if "seed" in grid.vary:
        raise SagkitError(f"{experiment} varies the seed. List the seeds at its top instead, as seeds = [0, 1].")
    for names in ([cell.name for cell in grid.cells()], [name_of(values=options) for _, options in grid.evaluations()]):
        if twice := [name for name in names if names.count(name) > 1]:
            raise SagkitError(f"{experiment} has {twice[0]} twice. List each value once.")
    if grid.recipe and (beside := path.parent / grid.recipe).is_file():
        return grid.model_copy(update={"recipe": str(beside)})
    return grid
