"""Finding a source function's translation in a file, and turning the source's inputs into calls of it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.bare_methods import WRAPPER, as_file
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.protocol import Arguments, Call, Signature
from sagkit.execution.differential.calls.runner import Uncallable
from sagkit.execution.differential.calls.units import Callee
from sagkit.execution.differential.calls.value_types import Kind
from sagkit.execution.differential.calls.values import folded
from sagkit.execution.differential.pairing import (
    Slot,
    attribute_name,
    counterpart,
    given_names,
    is_constructor,
    is_free_operator,
    slots,
)
from sagkit.execution.differential.recording import Behaviour
from sagkit.languages.faults import syntax_error
from sagkit.languages.outline import CLASS, FUNCTION, Part, Scope, functions_of, parts_of

BY_REFERENCE = "cannot change a number or a text by reference, as the source does"


class Comparand(NamedTuple):
    """Translated `code` that should have a function with the `behaviour`. With `any_name`, it may be renamed."""

    behaviour: Behaviour
    code: str
    any_name: bool = True
    context: Context = Context()
    renamed: tuple[tuple[int, str], ...] = ()  # For a renamed overload, its source's `span[0]` and its new full name.


class Translated(NamedTuple):
    """One function of a translation, and where each of its arguments comes from."""

    callee: Callee
    slots: Sequence[Slot]
    listed: Sequence[int] = ()  # The character arrays that the source changes. These are given as lists.

    def arguments(self, given: Arguments) -> list[Any]:
        given = [_as_lists(value) if at in self.listed else value for at, value in enumerate(given)]
        return [slot.of(given) for slot in self.slots]


def _as_lists(value: Any) -> Any:
    return list(value) if isinstance(value, str) else value and list(map(_as_lists, value))


def _counterpart(comparand: Comparand, function: Part, code: str, language: str) -> Part | None:
    functions, name = functions_of(code, language), dict(comparand.renamed).get(function.span[0])
    if named := [other for other in functions if other.full_name == name]:
        return counterpart(function, named) or named[-1]
    may_rename = comparand.any_name and function.span == comparand.behaviour.original.function.span
    if found := counterpart(function, functions, any_name=False):
        return found
    implied = implied_member(function, code) if language == "python" and function.scopes else None
    return implied or counterpart(function, functions, any_name=may_rename and not is_constructor(function))


def implied_member(function: Part, code: str) -> Part | None:
    """What a Python class has without a `def`: a dataclass's constructor, or a field for a getter or a setter."""
    for owner in parts_of(code, "python"):
        if owner.kind == CLASS and folded(owner.name) == folded(function.scopes[-1].name):
            if is_constructor(function):
                checks = [member for member in owner.members if member.name == "__post_init__"]
                return owner._replace(text="", span=checks[0].span if checks else (0, 0), members=())
            fields = re.findall(
                r"^([A-Za-z]\w*) *[:=]|self\.([A-Za-z]\w*) *[:=]",
                "\n".join(own.text for own in owner.members),
                re.MULTILINE,
            )
            if name := next((name for name in map("".join, fields) if folded(name) == attribute_name(function)), ""):
                return Part(
                    FUNCTION, "", owner.line, name, (*owner.scopes, Scope(owner.name, True)), function.parameters
                )
    return None


def _translated(comparand: Comparand, function: Part, signature: Signature, language: str) -> Translated | Uncallable:
    code, names = as_file(comparand.code, language), given_names(function)
    if (other := _counterpart(comparand, function, code, language)) is None:
        error = syntax_error(code, language)
        reason = f"does not compile: {error}" if error else f"has no {function.name}"
        return Uncallable(
            reason,
            compiles=any(part.kind in (FUNCTION, CLASS) and part.name != WRAPPER for part in parts_of(code, language)),
        )
    taken = slots(names, [bool(own.dimensions) for own in signature.parameters], other)
    takes_any = language == "python" and (comparand.any_name or other.kind == CLASS or is_free_operator(function))
    if taken is None and not takes_any:
        return Uncallable("takes other parameters")
    taken = list(map(Slot, range(len(names)))) if taken is None else taken
    return Translated(Callee(code, other, len(taken), comparand.context), taken)


class Pairing(NamedTuple):
    """The translations of a function and of its peers, by their numbers in `Call.earlier`."""

    functions: dict[int, Translated]

    @property
    def own(self) -> Translated:
        return self.functions[0]

    def call(self, given: Call) -> Call | None:
        """None if an earlier call is of a function that the translation lacks."""
        numbers = list(self.functions)
        if any(number not in numbers for number, _ in given.earlier):
            return None
        earlier = [(numbers.index(at), self.functions[at].arguments(arguments)) for at, arguments in given.earlier]
        return Call(self.own.arguments(given.arguments), given.receiver, earlier)


def changes_immutable(behaviour: Behaviour) -> bool:
    """Whether the function changes an argument that Python and Java would pass by value."""
    signature = behaviour.space.signatures[0]
    assert signature
    kinds = (signature.parameters[at].present.kind for case in behaviour.cases for at in case.changed)
    return any(kind not in (Kind.LIST, Kind.SET, Kind.MAP) for kind in kinds)


def paired(comparand: Comparand, language: str) -> Pairing | Uncallable:
    space, cases = comparand.behaviour.space, comparand.behaviour.cases
    found = {
        number: _translated(comparand, function, signature, language)
        for number, (function, signature) in enumerate(zip(space.functions, space.signatures, strict=True))
        if signature
    }
    if isinstance(own := found[0], Uncallable):
        return own
    assert space.signatures[0]
    types, changed = space.signatures[0].parameters, {at for case in cases for at in case.changed}
    listed = [
        at for at in changed if types[at].present.kind is Kind.LIST and list(types[at].walk())[-1].kind is Kind.CHAR
    ]
    # Java's `StringBuilder` is such a text, and only Java has it.
    has_builder = re.search(r"StringBu|Appendable", str(own.callee.function.parameters))
    if language in ("python", "java") and changes_immutable(comparand.behaviour) and not has_builder:
        return Uncallable(BY_REFERENCE)
    found[0] = own._replace(listed=listed)
    return Pairing({number: other for number, other in found.items() if isinstance(other, Translated)})
