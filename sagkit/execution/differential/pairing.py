"""Matching a source function with its translation, and their parameters with each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.parameters import length_names
from sagkit.languages.outline import Part, callees


class Slot(NamedTuple):
    """A translation's argument: the source's argument at `position`, or with an `axis`, its length along that axis."""

    position: int
    axis: int | None = None

    def of(self, arguments: Sequence[Any]) -> Any:
        value = arguments[self.position]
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
    """The callable functions that no other one calls, mutual recursion aside."""
    candidates = list(filter(is_callable, functions))
    called = {function.span: {other.span for other in callees(function, candidates)} for function in candidates}
    inner = {callee for caller, spans in called.items() for callee in spans if caller not in called[callee]}
    return [function for function in candidates if function.span not in inner]


def counterpart(function: Part, functions: Sequence[Part], *, any_name: bool = True) -> Part | None:
    """The function of the same name, in any naming style. Failing that, with `any_name`, the only outermost one."""
    named = [other for other in functions if _folded(other.name) == _folded(function.name)]
    if not named:
        return tops[0] if any_name and len(tops := outermost(functions)) == 1 else None

    def likeness(other: Part) -> tuple[bool, bool, int]:
        pairs = zip(function.parameters, other.parameters, strict=False)
        same_types = sum(_folded(ours.type) == _folded(theirs.type) for ours, theirs in pairs)
        return len(other.parameters) == len(function.parameters), other.scopes[-1:] == function.scopes[-1:], same_types

    return max(reversed(named), key=likeness)


def slots(names: Sequence[str], is_sequence: Sequence[bool], other: Part) -> list[Slot] | None:
    """Match parameters in order, though either side may leave out sequences' lengths. None if they do not match."""
    needed = [parameter.name for parameter in other.parameters if not parameter.is_optional]
    if len(needed) <= len(names) <= len(other.parameters):
        return list(map(Slot, range(len(names))))
    more, fewer = (names, needed) if len(names) > len(needed) else (needed, names)
    spare = length_names(more) - {name.lower() for name in fewer}
    kept = [at for at, name in enumerate(more) if name.lower() not in spare]
    sequences = [at for at, flag in enumerate(is_sequence) if flag]
    if len(kept) != len(fewer) or not sequences:
        return None
    if more is names:
        return list(map(Slot, kept))
    lengths = iter([*(Slot(at, 0) for at in sequences), *[Slot(sequences[-1], 1)] * len(more)])
    return [Slot(kept.index(at)) if at in kept else next(lengths) for at in range(len(more))]
