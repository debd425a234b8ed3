"""Recipes: TOML files of settings, shipped or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError, choices
from sagkit.core.settings import with_overrides
from sagkit.data.text import read_toml
from sagkit.transforms.pipeline import read_steps

_SHIPPED = Path(__file__).with_name("recipes")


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


def read_recipe(recipe: str | Path) -> Recipe:
    """A recipe by name or path, laid over the shipped one that its key `base` names, if any."""
    shipped = shipped_recipes()
    path = shipped[recipe] if isinstance(recipe, str) and recipe in shipped else Path(recipe).expanduser()
    if not path.is_file():
        raise SagkitError(f"There is no recipe or TOML file {recipe}. {choices(str(recipe), shipped)}")
    values = read_toml(path)
    base, data, steps = (values.pop(key, None) for key in ("base", "data", "steps"))
    loaded = Recipe(values, data and str(data), None if steps is None else read_steps(steps, path.parent, str(recipe)))
    if base is not None and str(base) not in shipped:
        raise SagkitError(
            f"{recipe}: there is no shipped recipe {base!r} to be its base. {choices(str(base), shipped)}"
        )
    return loaded if base is None else loaded.over(read_recipe(base))
