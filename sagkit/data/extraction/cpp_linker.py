"""Resolving the names of C and C++: through a file's own headers, and from a prototype to its definition."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.cpp_definitions import CppReader, is_conditional, is_prototype
from sagkit.data.extraction.cpp_prototypes import qualified_name, without_spare_declarations
from sagkit.data.extraction.definitions import Definition, LeftOutError, Module, Reference
from sagkit.data.extraction.linker import STANDARD, Linker, Needs, fitting_overloads, has_types
from sagkit.data.extraction.repository import Repository
from sagkit.languages.outline import CLASS, NAMESPACE
from sagkit.languages.table import LANGUAGES

MAX_HEADERS, MAX_NEIGHBOURS = 200, 30
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^\n>"]+)[>"]', re.MULTILINE)
_SOURCES = (*LANGUAGES["cpp"].extensions, ".c")
_HEADERS = {header: set(names.split()) for header, names in STANDARD["cpp"]["headers"].items()}
_PROVIDERS = {name: [own for own in _HEADERS if name in _HEADERS[own]] for name in set().union(*_HEADERS.values())}


class _View(NamedTuple):
    """What a file sees: its `modules` in the order of inclusion, with itself last, and the other headers' names."""

    modules: list[Module]
    system: list[str]
    lacks_header: bool
    namespaces: set[str]
    members: set[str]  # Of all its classes.
    directives: list[Definition]  # Each `using namespace`.


def _is_standard(header: str) -> bool:
    return f"c{header.removesuffix('.h')}" in (*_HEADERS, "cstdbool") or bool(
        re.fullmatch(STANDARD["cpp"]["system"], header)
    )


class CppLinker(Linker):
    has_overloads = True

    def __init__(self, language: str, repository: Repository, libraries: Collection[str] = ()) -> None:
        super().__init__(language, repository, libraries)
        self._views: dict[Module, _View] = {}

    def forget(self) -> None:
        super().forget()
        self._views.clear()

    def parse(self, module: Module) -> list[Definition] | None:
        return CppReader(module, "cpp").read()

    def _view(self, module: Module) -> _View:
        if module not in self._views:
            modules, system, missing, seen = [], [], [], {module.path}

            def visit(current: Module) -> None:
                for quote, name in _INCLUDE.findall(current.text):
                    beside = self.repository.at(current.path.parent / name) if quote == '"' else None
                    if not beside and _is_standard(name):
                        system.append(name)
                    elif not (path := beside or next(iter(self.repository.ending_in(name, current.path)), None)):
                        missing.append(name)
                    elif path not in seen and len(seen) < MAX_HEADERS:
                        seen.add(path)
                        with suppress(LeftOutError):
                            visit(self.module(path))
                modules.append(current)

            visit(module)
            everything = [own for other in modules for own in other.everything]
            namespaces = {word for own in everything if own.kind == NAMESPACE for word in own.name.split("::")}
            directives = [own for own in everything if not own.names and own.text.lstrip().startswith("using")]
            members = {name for own in everything if own.kind == CLASS for name in own.by_name}
            self._views[module] = _View(modules, system, bool(missing), namespaces, members, directives)
        return self._views[module]

    def _visible(self, name: str, module: Module) -> list[Definition]:
        return [own for other in self._view(module).modules for own in other.by_name.get(name, ())]

    def _global(self, name: str, module: Module) -> list[Definition]:
        """What `::name` may mean: nothing in a named namespace, unless that is inline or has a `using` directive."""
        opened = {"", *(re.findall(r"\w+", own.text)[-1] for own in self._view(module).directives)}
        return [
            own
            for own in self._visible(name, module)
            if all(outer.name in opened or outer.text.lstrip().startswith(("inline", "#")) for outer in own.ancestors)
        ]

    def _classes(self, name: str, module: Module) -> list[Definition]:
        found = [own for own in self._visible(name, module) if own.kind == CLASS]
        nested = (own for other in self._view(module).modules for own in other.everything if own.kind == CLASS)
        return found or [own for own in nested if own.name == name]

    def scopes(self, user: Definition) -> list[Definition]:
        owners = self._classes(user.owner, user.module) if user.owner else []
        return [scope for own in (user, *owners) for scope in Linker.scopes(self, own)]

    def resolve(self, reference: Reference, user: Definition, needs: Needs) -> None:
        path, namespaces = reference.path, self._view(user.module).namespaces
        if path[:1] == ("std",) and len(path) > 1:
            needs.members.update(path[1:])
            return self._include(path[1], user, needs)
        while len(path) > 1 and path[0] in namespaces and not reference.on_object:
            if not self._visible(path[1], user.module) and path[1] not in namespaces:
                break
            path, reference = path[1:], reference._replace(is_global=False)
        return super().resolve(reference._replace(path=path), user, needs)

    def lookup(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name = reference.path[0]
        found = next(filter(None, (own.by_name.get(name) for own in self.scopes(user) if own.name != name)), None)
        found = self._global(name, user.module) if reference.is_global else found or self._visible(name, user.module)
        is_stand_in = all(any(map(is_conditional, own.ancestors)) and "#" not in own.text for own in found)
        if name == "NULL" or (name in _PROVIDERS and is_stand_in):
            found = []  # It stands in for the standard library's on some other platform.
        # A file's own variable or type hides one that a header has in some other namespace.
        own = [other for other in found if other.module is user.module and other.parameters is None]
        is_hiding = own and len(own) < len(found) and not any(map(is_prototype, found)) and "=" in own[0].text
        return own if is_hiding else found or self.outside(reference, user, needs)

    def _include(self, name: str, user: Definition, needs: Needs) -> None:
        """A name that the table lacks may be from any of the standard headers that the file has."""
        needs.imports.update(
            f"#include <{header}>" for header in _PROVIDERS.get(name) or self._view(user.module).system
        )

    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name, view = reference.path[0], self._view(user.module)
        if name in view.namespaces and len(reference.path) == 1 and user.text.lstrip().startswith("using"):
            return ()
        if reference.is_optional and reference.arguments is not None:  # It is a call of a local variable.
            return ()
        if name in _PROVIDERS:
            self._include(name, user, needs)
            if user.module.path.suffix != ".c" and not any(header[0] == "c" for header in _PROVIDERS[name]):
                needs.imports.add("using namespace std;")
        elif name in view.members and (heirs := [scope for scope in self.scopes(user) if not scope.scope_text]):
            needs.members.add(name)
            needs.definitions += heirs
        elif not (reference.is_optional or name in STANDARD["cpp"]["built_in"].split() or name.startswith("__")):
            # No name of the standard library is in mixed case.
            if view.lacks_header or not (name.islower() or name.isupper()) or not view.system:
                raise LeftOutError(reasons.LIBRARY if view.lacks_header else reasons.UNDEFINED)
            self._include(name, user, needs)
        return ()

    def _sources(self, header: Module) -> Iterator[Module]:
        """The files that may define what a header declares: those named after it, and then those beside it."""
        path, index = header.path, self.repository.by_stem
        names = (f"{stem}{suffix}" for stem in (path.stem, f"{path.parent.name}_{path.stem}") for suffix in _SOURCES)
        named = [other for name in names for other in self.repository.ending_in(name, path)]
        beside = (own for own in sorted(path.parent.glob("*.c*")) if own.suffix in _SOURCES and own.stem in index)
        for other in [] if path.suffix in _SOURCES else [*named, *list(beside)[:MAX_NEIGHBOURS]]:
            with suppress(LeftOutError):
                if self.repository.at(other) and header in self._view(source := self.module(other)).modules:
                    yield source

    def _implementations(self, prototype: Definition) -> Sequence[Definition]:
        owner, name = qualified_name(prototype)
        types = None if prototype.parameters is None else [own.type for own in prototype.parameters]
        nearest: Sequence[Definition] = ()
        for module in chain([prototype.module], self._sources(prototype.module)):
            found = module.by_name.get(f"{owner}::{name}" if owner else name, [])
            found = [own for own in found if not is_prototype(own) and len(own.parameters or ()) == len(types or ())]
            if exact := [own for own in found if has_types(own, types or ())]:
                return exact
            nearest = nearest or found  # A type may be spelt in another way.
        return nearest

    def complete(self, user: Definition, needs: Needs) -> None:
        super().complete(user, needs)
        view = self._view(user.module)
        needs.imports.update(own.text.strip() for own in view.directives if own.text.endswith(" std;"))
        if is_prototype(user) or (user.parent and re.match(r"\s*static\b[^=(]*\Z", user.text)):
            needs.definitions += self._implementations(user)
        elif user.parameters is not None:  # Its prototype has its defaults, and its place in its class.
            homes = [own.by_name.get(user.name, []) for own in self.scopes(user)[:1] if user.owner]
            declared = homes[0] if homes else [] if self.scopes(user) else self._visible(user.name, user.module)
            alike = [own for own in declared if is_prototype(own) and len(own.parameters or ()) == len(user.parameters)]
            needs.definitions += fitting_overloads(alike, [own.type for own in user.parameters])
            user.doc = user.doc or next((own.doc for own in alike), "")
        if user.kind == CLASS:
            operators = (own for name, found in user.module.by_name.items() if name[:8] == "operator" for own in found)
            needs.definitions += [own for own in operators if user.name in re.findall(r"\w+", str(own.parameters))]
        for outer in filter(is_conditional, user.ancestors):
            words = re.findall(r"\w+", outer.text)
            needs.definitions += [own for word in words for own in self._visible(word, user.module) if "#" in own.text]

    def in_order(self, function: Definition, chosen: Collection[Definition]) -> list[Module]:
        used = dict.fromkeys(own.module for own in chosen)
        ordered = dict.fromkeys(other for module in used for other in self._view(module).modules if other in used)
        own_source = function.module if function.module.path.suffix in _SOURCES else None
        return sorted(ordered, key=lambda module: (module.path.suffix in _SOURCES, module is own_source))

    def checked(self, function: Definition, chosen: Collection[Definition]) -> Collection[Definition]:
        modules = self.in_order(function, chosen)
        kept = without_spare_declarations(chosen, modules, lambda own: self.needs(own).definitions)
        opened = {word for own in kept for outer in own.ancestors for word in outer.name.split("::")} - {"std"}
        directives = (own for module in modules for own in self._view(module).directives if own.module in modules)
        return [*kept, *(own for own in directives if re.findall(r"\w+", own.text)[-1] in opened)]

    def import_lines(self, imports: Iterable[str]) -> list[str]:
        lines = sorted(imports)
        return lines if any(line[0] == "#" for line in lines) else []
