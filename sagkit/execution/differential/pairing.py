"""Matching a source function with its translation, and their parameters with each other."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.values import folded
from sagkit.execution.differential.inputs.parameters import length_names
from sagkit.languages.outline import Part, callees

_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "%": "mod"}
_OTHERS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "[]": "getitem", "()": "call"}
# The operators of C++ and C#, and the folded names of Python's methods for them.
_OPERATORS = {
    **{f"operator{sign}": name for sign, name in (_ARITHMETIC | _OTHERS).items()},
    **{f"operator{sign}=": f"i{name}" for sign, name in _ARITHMETIC.items()},
    "operator bool": "bool",
    "operator string": "str",
    "operator std::string": "str",
}
# The other names that languages have for these, folded. Most are Python's special methods.
_SYNONYMS = {
    "tostring": ("str", "repr"),
    "str": ("tostring", "repr"),
    "equals": ("eq",),
    "hashcode": ("hash", "gethashcode"),
    "gethashcode": ("hash", "hashcode"),
    "truediv": ("floordiv",),
    "size": ("len",),
    "length": ("len",),
}


class Slot(NamedTuple):
    """A translation's argument: the source's argument at `position`, or with an `axis`, its length along that axis."""

    position: int
    axis: int | None = None

    def of(self, arguments: Sequence[Any]) -> Any:
        value = arguments[self.position]
        if self.axis is None:
            return value
        value = value or ""
        return len(value[0] if self.axis and value and isinstance(value[0], list) else value)


def given_names(function: Part) -> list[str]:
    """The parameters that are given inputs. One that has a default keeps it, and Python's `*` ends them."""
    positional = takewhile(lambda parameter: not parameter.type.startswith("*"), function.parameters)
    return [parameter.name for parameter in positional if not parameter.is_optional and parameter.type != "/"]


def is_constructor(function: Part) -> bool:
    return bool(function.scopes) and function.name in ("__init__", function.scopes[-1].name)


def is_method(function: Part, language: str) -> bool:
    """Whether it is called on an object."""
    heading = function.text.partition("(")
    needs_object = (
        heading[2].lstrip().startswith("self") if language == "python" else "static" not in heading[0].split()
    )
    return needs_object and any(scope.is_class for scope in function.scopes[-1:]) and not is_constructor(function)


def returns_value(function: Part, language: str) -> bool:
    if language == "python":
        return bool(re.search(r"\breturn +(?!None\b)\S", function.text))
    return not re.search(r"\b[vV]oid\b(?!\s*\*)", function.text.partition("(")[0])


def is_free_operator(function: Part) -> bool:
    """Whether it is an operator that takes its left operand as a parameter, and not as its receiver."""
    is_member = any(scope.is_class for scope in function.scopes[-1:])
    return function.name in _OPERATORS and (not is_member or bool(re.match(r"[^(]*\b(friend|static)\b", function.text)))


def is_callable(function: Part) -> bool:
    """False for `main`, a destructor, and an operator that Python has no method for."""
    name = function.name
    if name.startswith(("operator", "__")) and not is_constructor(function):
        return (
            name in _OPERATORS
            or name.strip("_") in (*_OPERATORS.values(), "neg", "len", "contains")
            or bool(re.fullmatch(r"operator\w+|__\w*[^_]", name))
        )
    return name.isidentifier() and name.lower() != "main"


def is_special(function: Part) -> bool:
    return is_constructor(function) or function.name in _OPERATORS or function.name.endswith("__")


def outermost(functions: Sequence[Part]) -> list[Part]:
    """The callable functions that no other one calls, mutual recursion aside. None is a constructor or an operator."""
    candidates = [function for function in functions if is_callable(function) and not is_special(function)]
    called = {function.span: {other.span for other in callees(function, candidates)} for function in candidates}
    inner = {callee for caller, spans in called.items() for callee in spans if caller not in called[callee]}
    return [function for function in candidates if function.span not in inner]


def _pairing_name(function: Part) -> str:
    if function.name == "operator-" and len(function.parameters) == is_free_operator(function):
        return "neg"
    if function.name in _OPERATORS:
        return _OPERATORS[function.name]
    return f"new {folded(function.scopes[-1].name)}" if is_constructor(function) else folded(function.name)


def attribute_name(function: Part) -> str:
    """The folded name of what a getter or a setter is for. For any other function it is empty."""
    prefix = {0: "get|is", 1: "set"}.get(len(function.parameters))
    found = prefix and re.fullmatch(rf"(?:{prefix})(?:_|(?=[A-Z]))(\w+)", function.name, re.IGNORECASE)
    return folded(found[1]) if found and function.scopes else ""


def possible_names(function: Part) -> tuple[str, ...]:
    name = _pairing_name(function)
    return name, *_SYNONYMS.get(name, ()), attribute_name(function)


def unpaired(functions: Sequence[Part], others: Sequence[Part]) -> list[Part]:
    """Those `functions` that have no counterpart by name among the `others`."""
    names = set(map(_pairing_name, others))
    return [function for function in functions if names.isdisjoint(possible_names(function))]


def counterpart(function: Part, functions: Sequence[Part], *, any_name: bool = True) -> Part | None:
    """The function of the same name, in any naming style. Failing that, with `any_name`, the only outermost one."""
    for wanted in possible_names(function):
        named = [other for other in functions if wanted and _pairing_name(other) == wanted]
        if wanted == attribute_name(function):
            named = [other for other in named if len(other.parameters) == len(function.parameters)]
        if named:
            break
    else:
        return tops[0] if any_name and len(tops := outermost(functions)) == 1 else None

    def likeness(other: Part) -> tuple[bool, bool, bool, int]:
        pairs = zip(function.parameters, other.parameters, strict=False)
        same_types = sum(folded(ours.type) == folded(theirs.type) for ours, theirs in pairs)
        has_same_arity = len(other.parameters) == len(given_names(function))
        return other.scopes[-1:] == function.scopes[-1:], other.name == function.name, has_same_arity, same_types

    return max(reversed(named), key=likeness)


def slots(names: Sequence[str], is_sequence: Sequence[bool], other: Part) -> list[Slot] | None:
    """Match parameters in order, though either side may leave out sequences' lengths. None if they do not match."""
    needed, takes_any = given_names(other), any(re.match(r"\*\w", own.type + own.name) for own in other.parameters)
    if takes_any or len(needed) <= len(names) <= len(other.parameters):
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
