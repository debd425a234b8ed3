"""Plugin discovery through entry points, for built-in and third-party trainers, transforms and crawlers."""

from importlib.metadata import entry_points
from typing import Any

from sagkit.core.errors import SagkitError, choices


def plugin_names(kind: str) -> set[str]:
    return entry_points(group=f"sagkit.{kind}s").names


def load_plugin(kind: str, name: str) -> Any:
    """The class registered as `name` in the entry-point group `sagkit.<kind>s`."""
    found = entry_points(group=f"sagkit.{kind}s")
    if name not in found.names:
        raise SagkitError(f"There is no {kind} called {name!r}. {choices(name, found.names)}")
    return found[name].load()
