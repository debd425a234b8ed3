"""`sagkit recipes` and `sagkit settings`: list the training presets and settings."""

import json
from typing import Annotated

import typer

from sagkit.cli import options
from sagkit.core.errors import SagkitError, choices
from sagkit.core.storage import new_file, require_new_file


def recipes(
    name: options.OptionalArgument = None,
    output: options.OptionalOutput = None,
    as_json: options.AsJson = False,
) -> None:
    """List the recipes, which are presets of training settings, or print or copy one."""
    from sagkit.trainers.setup.recipe import shipped_recipes

    texts = {key: path.read_text("utf-8") for key, path in sorted(shipped_recipes().items())}
    if name is None and output:
        raise SagkitError("Name the recipe to copy.")
    if name is None:
        about = {key: text.partition("\n")[0].lstrip("# ") for key, text in texts.items()}
        print(json.dumps(about, indent=2) if as_json else "\n".join(f"{key:<21} {line}" for key, line in about.items()))
    elif name not in texts:
        raise SagkitError(f"There is no recipe {name}. {choices(name, texts)}")
    elif output:
        require_new_file(output)
        with new_file(output, replace=False) as partial:
            partial.write_text(texts[name], encoding="utf-8")
    else:
        print(json.dumps({name: texts[name]}) if as_json else texts[name].rstrip())


def settings(
    word: Annotated[str, typer.Argument()] = "",
    as_json: options.AsJson = False,
) -> None:
    """List every setting of `train --set` and of a recipe, with its default and meaning."""
    from sagkit.core.settings import setting_text
    from sagkit.trainers.setup.setting_help import described_settings

    every = described_settings()
    found = {key: setting for key, setting in every.items() if word.lower() in f"{key} {setting.meaning}".lower()}
    if not found:
        raise SagkitError(f"No setting has {word!r}. {choices(word, every)}")
    if as_json:
        print(json.dumps({key: setting._asdict() for key, setting in found.items()}, indent=2))
        return
    for key, (default, meaning) in found.items():
        print(f"{key} = {setting_text(default)}\n    {meaning}")
