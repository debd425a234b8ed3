"""The help for `sagkit settings`: each setting's default, and its description from `setting_help.toml`."""

import tomllib
from importlib.resources import files
from typing import Any, NamedTuple

from sagkit.core.settings import flatten
from sagkit.trainers.setup.settings import RunSettings


class SettingHelp(NamedTuple):
    default: Any
    meaning: str


def described_settings() -> dict[str, SettingHelp]:
    meanings = flatten(tomllib.loads(files("sagkit.trainers.setup").joinpath("setting_help.toml").read_text("utf-8")))
    return {
        key: SettingHelp(default, meanings.get(key) or meanings[f"stage.{key.partition('.')[2]}"])
        for key, default in flatten(RunSettings().model_dump(mode="json")).items()
    }
