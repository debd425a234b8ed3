"""Which function of a translation answers to one of the source, and which of its parameters to which."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.arguments import length_names
from sagkit.languages.outline import Part, callees


class Slot(NamedTuple):
    """A translation's argument: the source's at `place`; or, along an `axis`, its length or its rows' length."""

    place: int
    axis: int | None = None

    def of(self, arguments: Sequence[Any]) -> Any:
        value = arguments[self.place]
        if self.axis is None:
            return value
        return len(value[0] if self.axis and value and isinstance(value[0], list) else value)


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def is_callable(function: Part) -> bool:
    """False for `main`, a constructor, a destructor or an operator."""
    is_special = function.name.startswith(("operator", "__")) or function.name.lower() == "main"
    is_constructor = bool(function.scopes) and function.name == function.scopes[-1].name
    return function.name.isidentifier() and not (is_special or is_constructor)


def outermost(functions: Sequence[Part]) -> list[Part]:
    """Those that are no other's helper."""
    candidates = list(filter(is_callable, functions))
    called = {one: callees(one, candidates) for one in candidates}
    return [one for one in candidates if all(other in called[one] for other in candidates if one in called[other])]


def counterpart(function: Part, functions: Sequence[Part], *, is_only: bool = True) -> Part | None:
    """The one of its name, in any style. If it `is_only` one asked for, else the only one that is no helper."""
    named = [one for one in functions if _folded(one.name) == _folded(function.name)]
    if not named:
        return tops[0] if is_only and len(tops := outermost(functions)) == 1 else None

    def likeness(other: Part) -> tuple[bool, bool, int]:
        pairs = zip(function.parameters, other.parameters, strict=False)
        same_types = sum(_folded(ours.type) == _folded(theirs.type) for ours, theirs in pairs)
        return len(other.parameters) == len(function.parameters), other.scopes[-1:] == function.scopes[-1:], same_types

    return max(reversed(named), key=likeness)


def slots(names: Sequence[str], is_sequence: Sequence[bool], other: Part) -> list[Slot] | None:
    """In order, but that either side may leave out the lengths of sequences. None if they do not match."""
    needed = [one.name for one in other.parameters if not one.is_optional]
    if len(needed) <= len(names) <= len(other.parameters):
        return list(map(Slot, range(len(names))))
    more, fewer = (names, needed) if len(names) > len(needed) else (needed, names)
    spare = length_names(more) - {name.lower() for name in fewer}
    kept = [at for at, name in enumerate(more) if name.lower() not in spare]
    sequences = [at for at, is_one in enumerate(is_sequence) if is_one]
    if len(kept) != len(fewer) or not sequences:
        return None
    if more is names:
        return list(map(Slot, kept))
    lengths = iter([*(Slot(at, 0) for at in sequences), *[Slot(sequences[-1], 1)] * len(more)])
    return [Slot(kept.index(at)) if at in kept else next(lengths) for at in range(len(more))]
