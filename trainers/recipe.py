"""Recipes: TOML files of settings, shipped or the user's own."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from sagkit.data.text import read_text
from sagkit.errors import SagkitError, choices, reason


def shipped_recipes() -> dict[str, str]:
    folder = files("sagkit.trainers").joinpath("recipes")
    return {entry.name.removesuffix(".toml"): entry.read_text("utf-8") for entry in folder.iterdir()}


def read_recipe(recipe: str | Path) -> tuple[dict[str, Any], str | None]:
    """A recipe's settings, not yet validated, and the data that it names, if any."""
    shipped, path = shipped_recipes(), Path(recipe).expanduser()
    if isinstance(recipe, str) and recipe in shipped:
        text = shipped[recipe]
    elif path.is_file():
        text = read_text(path, str(path))
    else:
        raise SagkitError(f"There is no recipe or TOML file {recipe}. {choices(str(recipe), shipped)}")
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SagkitError(f"The recipe {recipe} is not valid TOML: {reason(error)}.") from None
    data = values.pop("data", None)
    return values, None if data is None else str(data)
