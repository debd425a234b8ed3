"""Recipes: TOML files of settings, shipped or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError, choices
from sagkit.core.settings import flatten, with_overrides
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.synthetic import DEMOS
from sagkit.data.schema.text import read_toml
from sagkit.models.factory import SCRATCH
from sagkit.retrieval.loading import BM25
from sagkit.transforms.pipeline import read_steps

_SHIPPED = Path(__file__).parents[1] / "recipes"
_PATHS = ("data", "model.name", "reviewer.model", "retriever.name")


@dataclass(frozen=True)
class Recipe:
    """Settings that are not yet validated, the data that goes with them, and the steps that prepare it."""

    values: Mapping[str, Any] = field(default_factory=dict)
    data: str | None = None
    steps: list[dict[str, Any]] | None = None

    def over(self, base: "Recipe") -> "Recipe":
        steps = base.steps if self.steps is None else self.steps
        return Recipe(with_overrides(base.values, self.values), self.data or base.data, steps)


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in _SHIPPED.glob("*.toml")}


def _with_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolve paths relative to the recipe's folder. A value that names no file there is left unchanged."""
    flat, names = flatten(values), {*catalogue(), *DEMOS, SCRATCH, BM25}
    given = {
        key: flat[key] for key in _PATHS if isinstance(flat.get(key), str) and flat[key] and flat[key] not in names
    }
    paths = {key: folder / Path(text).expanduser() for key, text in given.items()}
    is_here = folder.resolve() == Path.cwd()
    return with_overrides(
        values, {key: str(path.resolve()) for key, path in paths.items() if path.exists() and not is_here}
    )


def read_recipe(recipe: str | Path) -> Recipe:
    """Read a recipe by name or path. It overrides the shipped recipe that its `base` key names, if any."""
    shipped = shipped_recipes()
    path = shipped[recipe] if isinstance(recipe, str) and recipe in shipped else Path(recipe).expanduser()
    if not path.is_file():
        raise SagkitError(f"There is no recipe or TOML file {recipe}. {choices(str(recipe), shipped)}")
    values = read_toml(path)
    if path not in shipped.values():
        values = _with_paths(values, path.parent)
    base, data, steps = (values.pop(key, None) for key in ("base", "data", "steps"))
    loaded = Recipe(values, data and str(data), None if steps is None else read_steps(steps, path.parent, str(recipe)))
    if base is not None and str(base) not in shipped:
        raise SagkitError(
            f"{recipe}: there is no shipped recipe {base!r} to be its base. {choices(str(base), shipped)}"
        )
    return loaded if base is None else loaded.over(read_recipe(base))
