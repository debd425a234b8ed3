"""The records that slicing works on: a file's definitions, the names that they use, and why one is left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sagkit.languages.outline import FUNCTION, NAMESPACE, Declared

# Why a function gives no row. These are the keys of the step's `dropped`.
SPECIAL = "is main, a constructor, an accessor or an operator"
TEST = "is a test"
EMPTY = "has an empty body"
ABSTRACT = "needs an object of an abstract class"
CONDITIONAL = "is conditional or redefined"
UNPARSED = "needs code that does not parse"
LIBRARY = "needs a library"
UNDEFINED = "needs a name that was not found"
NOT_INLINED = "needs an import that cannot be inlined"
CLASH = "needs two definitions of one name"
READS_INPUT = "needs a value that is read at start-up"
TOO_LONG = "is too long with what it needs"
UNDOCUMENTED = "has no docstring"
DUPLICATE = "is a duplicate"


class LeftOutError(Exception):
    """A function cannot be made to stand alone. The message is the reason."""


class Reference(NamedTuple):
    """A use of a name, such as `Math.max(a, 1)`, whose `path` is `("Math", "max")`."""

    path: tuple[str, ...]
    on_object: bool = False  # The path follows a value whose class is not known.
    arguments: tuple[str, ...] | None = None  # For a call, each argument's type, or "" if it is not known.
    is_optional: bool = False  # The code runs even if nothing has that name.
    is_global: bool = False  # It follows a leading `::`, as in `::isupper`.


@dataclass(eq=False)
class Definition:
    """A statement at the top of a file, or a member of a class or a namespace. Its `kind` is that of an outline's part.

    A class or a namespace is written as its `text`, the members that are needed, and its `closing`.
    """

    module: "Module"
    parent: "Definition | None"
    kind: str
    text: str
    line: int
    offset: int
    names: tuple[str, ...] = ()
    find_references: Callable[[], Iterable[Reference]] = tuple
    members: list["Definition"] = field(default_factory=list)
    closing: str = ""
    scope_text: str = ""  # A class's heading without its bases, for when only static members are needed.
    section: str = ""  # The label that it is under, such as `public:`.
    owner: str = ""  # The class of a C++ member that is defined outside it.
    parameters: tuple[Declared, ...] | None = None  # Only a function or its prototype has them.
    signature: str = ""
    doc: str = ""
    documented_text: str = ""  # The text with its docstring, if that is inside it.
    needs_class: bool = False  # It cannot be used without the essential members of its class.
    is_essential: bool = False  # An object of its class needs it, even if no code names it.
    skip_reason: str = ""  # Why this function is no row, though other rows may use it.
    fault: str = ""  # Why no row can use it.

    @property
    def name(self) -> str:
        return self.names[0] if self.names else ""

    @property
    def ancestors(self) -> list["Definition"]:
        """The classes and namespaces around it, from the inside out."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @property
    def full_name(self) -> str:
        return ".".join(filter(None, [*(own.name for own in reversed(self.ancestors)), self.owner, self.name]))

    @cached_property
    def by_name(self) -> dict[str, list["Definition"]]:
        return _by_name(self.members)


@dataclass(eq=False)
class Module:
    """A parsed source file."""

    path: Path
    text: str
    definitions: list[Definition] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)  # How names that it imports must be spelt in a row.

    @cached_property
    def by_name(self) -> dict[str, list[Definition]]:
        return _by_name(self.definitions)

    @cached_property
    def everything(self) -> list[Definition]:
        return list(_nested(self.definitions))

    @property
    def functions(self) -> list[Definition]:
        return [definition for definition in self.everything if definition.kind == FUNCTION]


def _nested(definitions: Iterable[Definition]) -> Iterator[Definition]:
    for definition in definitions:
        yield definition
        yield from _nested(definition.members)


def _by_name(definitions: Iterable[Definition]) -> dict[str, list[Definition]]:
    """What is in a namespace is found by its bare name. A member that is outside its class is under `Class::name`."""
    index = defaultdict[str, list[Definition]](list)
    for definition in definitions:
        if definition.kind == NAMESPACE:
            for name, inner in definition.by_name.items():
                index[name] += inner
        else:
            for name in definition.names:
                index[f"{definition.owner}::{name}" if definition.owner else name].append(definition)
    return dict(index)
