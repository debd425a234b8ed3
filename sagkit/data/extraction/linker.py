"""The base class of linkers, which read one language's files and resolve the names in them to definitions."""

import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from sagkit.core.errors import SagkitError
from sagkit.data.extraction.definitions import CLASH, UNPARSED, Definition, LeftOutError, Module, Reference
from sagkit.data.extraction.repository import Repository, read_source
from sagkit.languages.outline import CLASS, IMPORT, NAMESPACE

STANDARD = tomllib.loads(files("sagkit.data.extraction").joinpath("standard_libraries.toml").read_text("utf-8"))
_MAX_CACHED_MODULES = 1500


@dataclass
class Needs:
    """What one definition uses directly."""

    definitions: list[Definition] = field(default_factory=list)
    members: set[str] = field(default_factory=set)  # Names that it uses on objects, of whatever class.
    imports: set[str] = field(default_factory=set)  # Lines that import from the standard library.
    foreign: set[str] = field(default_factory=set)  # Built-in and imported names, which copied code must not hide.
    fault: str = ""


def _plain_type(declared: str) -> str:
    return re.sub(r"\b(?:final\b|const\b|std::)|[\s&]", "", declared)


def has_types(function: Definition, types: Sequence[str]) -> bool:
    """Whether its parameters are of just these types. An empty one matches any."""
    pairs = zip(types, function.parameters or (), strict=False)
    return all(_plain_type(given) in ("", _plain_type(parameter.type)) for given, parameter in pairs)


def fitting_overloads(found: Sequence[Definition], arguments: Sequence[str] | None) -> Sequence[Definition]:
    """The overloads that a call may mean: those that take so many arguments, and of just those types if any do."""

    def takes(own: Definition) -> bool:
        if own.parameters is None or arguments is None:
            return True
        is_open = any(re.search(r"\.\.\.|^(params|this) ", parameter.type) for parameter in own.parameters)
        needed = sum(not parameter.is_optional for parameter in own.parameters)
        return needed - 1 <= len(arguments) if is_open else needed <= len(arguments) <= len(own.parameters)

    if len(found) < 2:
        return found
    counted = list(filter(takes, found)) or found
    return [own for own in counted if has_types(own, arguments or ())] or counted


class Linker(ABC):
    """A subclass implements `parse` and `outside`. Modules and needs are worked out once, when first asked for."""

    has_overloads = False

    def __init__(self, language: str, repository: Repository, libraries: Collection[str] = ()) -> None:
        self.language, self.repository, self.libraries = language, repository, libraries
        self._modules: dict[Path, Module | None] = {}
        self._needs: dict[Definition, Needs] = {}

    @abstractmethod
    def parse(self, module: Module) -> list[Definition] | None:
        """The module's definitions, or None if it does not parse."""

    @abstractmethod
    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        """Resolve a name that the user's own file lacks. This may add to `needs`, or raise `LeftOutError`."""

    def forget(self) -> None:
        self._modules.clear()
        self._needs.clear()

    def open(self, path: Path, text: str) -> Module | None:
        """A file whose functions are to be sliced. Earlier modules may be forgotten now, which bounds the memory."""
        if len(self._modules) > _MAX_CACHED_MODULES:
            self.forget()
        return self._parsed(path, text)

    def _parsed(self, path: Path, text: str) -> Module | None:
        if path not in self._modules:
            module = Module(path, text)
            definitions = self.parse(module)
            module.definitions = definitions or []
            self._modules[path] = None if definitions is None else module
        return self._modules[path]

    def module(self, path: Path) -> Module:
        """A file that another needs."""
        if path not in self._modules:
            try:
                self._parsed(path, read_source(path, self.repository.name_of(path)))
            except (SagkitError, OSError, RecursionError):
                self._modules[path] = None
        if (module := self._modules[path]) is None:
            raise LeftOutError(UNPARSED)
        return module

    def scopes(self, user: Definition) -> list[Definition]:
        """The classes whose members `user` can name without a qualifier."""
        return [own for own in (user, *user.ancestors) if own.kind == CLASS]

    def lookup(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        """The definitions of the first name in the reference's path."""
        name = reference.path[0]
        for scope in self.scopes(user):
            if name != scope.name and (found := scope.by_name.get(name)):
                return found
        found = [own for own in user.module.by_name.get(name, ()) if own.kind != IMPORT]
        return found or self.outside(reference, user, needs)

    def resolve(self, reference: Reference, user: Definition, needs: Needs) -> None:
        if reference.on_object:
            needs.members.update(reference.path)
            return
        found, rest = self.lookup(reference, user, needs), reference.path[1:]
        while rest and (inner := [member for own in found for member in own.by_name.get(rest[0], ())]):
            found, rest = inner, rest[1:]
        needs.foreign.update(() if found else reference.path[:1])
        needs.members.update(rest)
        needs.definitions += fitting_overloads(found, reference.arguments) if self.has_overloads and not rest else found

    def complete(self, user: Definition, needs: Needs) -> None:
        """Add what a definition needs and does not name."""
        if user.needs_class and user.parent:
            needs.definitions.append(user.parent)
        if user.is_essential:  # It may override a method of a base class, or be overridden.
            needs.members.update(user.names)

    def needs(self, user: Definition) -> Needs:
        if user not in self._needs:
            needs = Needs(fault=user.fault)
            try:
                for reference in () if user.fault else user.find_references():
                    self.resolve(reference, user, needs)
                self.complete(user, needs)
            except LeftOutError as error:
                needs.fault = str(error)
            self._needs[user] = needs
        return self._needs[user]

    def in_order(self, function: Definition, chosen: Collection[Definition]) -> list[Module]:
        """The modules of a slice, each after those that it uses. The function's own is last."""
        ordered: list[Module] = []
        seen: set[Module] = set()

        def visit(module: Module) -> None:
            if module not in seen:
                seen.add(module)
                for user in (own for own in chosen if own.module is module):
                    for used in self.needs(user).definitions:
                        visit(used.module)
                ordered.append(module)

        visit(function.module)
        return ordered

    def checked(self, function: Definition, chosen: Collection[Definition]) -> Collection[Definition]:
        """The definitions to write, once it is known that they can share one file."""
        homes: dict[str, Module] = {}
        for definition in chosen:
            top = next(own for own in (*reversed(definition.ancestors), definition) if own.kind != NAMESPACE)
            if any(homes.setdefault(name, top.module) is not top.module for name in top.names):
                raise LeftOutError(CLASH)
        if any(homes.get(name, own.module) is not own.module for own in chosen for name in self.needs(own).foreign):
            raise LeftOutError(CLASH)
        return chosen

    def import_lines(self, imports: Iterable[str]) -> list[str]:
        return sorted(imports)

    def adapted(self, text: str, definition: Definition, function: Definition) -> str:
        """The text of a top-level definition, as it must be in the file of `function`."""
        return text
