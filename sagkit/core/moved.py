"""The earlier names of modules that have moved. Imports and pickles that use them keep working."""

from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {name: [f"core.{name}"] for name in ("errors", "plugins", "processes", "progress", "settings", "storage")} | {
    "alignment": ["languages.alignment"],
    "auditing": ["models.audit"],
    "decoding": ["inference"],
    "decoding.refinement": ["inference.traces"],
    "labels": ["languages.tokens", "languages.masks", "languages.alignment"],
    "models.generator": ["generators.base", "generators.drafter"],
    "models.loading": ["models.factory", "generators.loading"],
    "snapshots": ["transforms.queue"],
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        has_moved = name.startswith("sagkit.") and name.removeprefix("sagkit.") in _MOVED
        return ModuleSpec(name, self, is_package=True) if has_moved else None

    def exec_module(self, module: ModuleType) -> None:
        for home in _MOVED[module.__name__.removeprefix("sagkit.")]:
            vars(module).update({k: v for k, v in vars(import_module(f"sagkit.{home}")).items() if k[0] != "_"})
