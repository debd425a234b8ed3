"""Finding a source function's translation in a file, and turning the source's inputs into calls of it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.protocol import Arguments, Call, Signature
from sagkit.execution.differential.calls.runner import Uncallable
from sagkit.execution.differential.calls.units import Callee
from sagkit.execution.differential.calls.value_types import Kind
from sagkit.execution.differential.calls.values import folded
from sagkit.execution.differential.originals import functions_in, parts_of
from sagkit.execution.differential.pairing import Slot, counterpart, given_names, is_constructor, slots
from sagkit.execution.differential.recording import Behaviour
from sagkit.languages.faults import syntax_error
from sagkit.languages.outline import CLASS, Part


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
    functions, name = functions_in(code, language), dict(comparand.renamed).get(function.span[0])
    if named := [other for other in functions if other.full_name == name]:
        return counterpart(function, named) or named[-1]
    is_own = function == comparand.behaviour.original.function
    if found := counterpart(
        function, functions, any_name=comparand.any_name and is_own and not is_constructor(function)
    ):
        return found
    # A dataclass has a constructor that its code does not show.
    classes = (part for part in parts_of(code, language) if part.kind == CLASS and language == "python")
    same = [
        part for part in classes if is_constructor(function) and folded(part.name) == folded(function.scopes[-1].name)
    ]
    return same[-1] if same else None


def _translated(comparand: Comparand, function: Part, signature: Signature, language: str) -> Translated | Uncallable:
    code, names = as_file(comparand.code, language), given_names(function)
    if (other := _counterpart(comparand, function, code, language)) is None:
        error = syntax_error(code, language)
        reason = f"does not compile: {error}" if error else f"has no {function.name}"
        return Uncallable(reason, compiles=bool(functions_in(code, language)))
    taken = slots(names, [bool(own.dimensions) for own in signature.parameters], other)
    takes_any = language == "python" and (comparand.any_name or other.kind == CLASS)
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
    is_immutable = (types[at].present.kind not in (Kind.LIST, Kind.SET, Kind.MAP) for at in changed)
    # Java's `StringBuilder` is such a text, and only Java has it.
    has_builder = re.search(r"StringBu|Appendable", str(own.callee.function.parameters))
    if language in ("python", "java") and any(is_immutable) and not has_builder:
        return Uncallable("cannot change a number or a text by reference, as the source does")
    found[0] = own._replace(listed=listed)
    return Pairing({number: other for number, other in found.items() if isinstance(other, Translated)})
