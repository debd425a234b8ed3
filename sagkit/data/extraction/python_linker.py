"""Resolving Python's names: imports of the standard library stay, and those of the repository are inlined."""

import ast
import builtins
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sagkit.data.extraction.definitions import (
    CLASH,
    LIBRARY,
    NOT_INLINED,
    UNDEFINED,
    Definition,
    LeftOutError,
    Module,
    Reference,
)
from sagkit.data.extraction.linker import Linker, Needs
from sagkit.data.extraction.python_definitions import IMPORTS, python_definitions
from sagkit.languages.outline import CLASS, DECLARATION, FUNCTION, IMPORT
from sagkit.languages.syntax import parse_python

_MAX_RE_EXPORTS = 8
_ATTRIBUTE = re.compile(r"(?<![\w.])\w+\.\w+")
_TEXT_OR_ATTRIBUTE = re.compile(rf"""(?s)#[^\n]*|(\w*)("{{3}}|'{{3}}|"|')(?:\\.|[^\\])*?\2|{_ATTRIBUTE.pattern}""")
_BUILT_IN = {*vars(builtins), "__class__", "__module__", "__qualname__", "__builtins__", "WindowsError"} - {"_"}


class _Import(NamedTuple):
    bound: str
    module: str
    name: str  # It is empty if the module itself is imported.
    line: str


@lru_cache(maxsize=4096)
def _imports(statement: str) -> list[_Import]:
    node, found = parse_python(statement).body[0], []
    assert isinstance(node, ast.Import | ast.ImportFrom)
    for alias in node.names:
        bound, spelling = (alias.asname or alias.name).partition(".")[0], ast.unparse(alias)
        if isinstance(node, ast.Import):
            found.append(_Import(bound, alias.name, "", f"import {spelling}"))
        else:
            module = "." * node.level + (node.module or "")
            found.append(_Import(bound, module, alias.name, f"from {module} import {spelling}"))
    return found


def _imports_of(module: Module, name: str) -> Iterator[tuple[Definition, _Import]]:
    for statement in module.by_name.get(name, ()):
        if statement.kind == IMPORT:
            yield from ((statement, own) for own in _imports(statement.text) if own.bound == name)


class PythonLinker(Linker):
    """`libraries` are the top-level modules that a row may import, besides the standard ones."""

    def parse(self, module: Module) -> list[Definition] | None:
        return python_definitions(module)

    def _is_installed(self, name: str) -> bool:
        return (top := name.partition(".")[0]) in sys.stdlib_module_names or top in self.libraries

    def _path(self, name: str, user: Module) -> Path | None:
        stem, level = name.lstrip(".").replace(".", "/"), len(name) - len(name.lstrip("."))
        for file in (f"{stem}/__init__.py".lstrip("/"), f"{stem}.py"):
            if level:
                found = [self.repository.at(user.path.parent / ("../" * (level - 1)) / file)]
            else:  # An absolute import starts at a folder that is no package, or beside a script.
                tops = ((path, path.parents[file.count("/")]) for path in self.repository.ending_in(file, user.path))
                found = [path for path, top in tops if top in user.path.parents or not (top / "__init__.py").exists()]
            if found and found[0]:
                return found[0]
        return None

    def _refusal(self, name: str, user: Module) -> LeftOutError:
        return LeftOutError(NOT_INLINED if name[0] == "." or self._path(name, user) else LIBRARY)

    def _inlined(self, statement: Definition, own: _Import, needs: Needs, depth: int) -> list[Definition]:
        module = statement.module
        path = self._path(own.module, module) if own.name and depth < _MAX_RE_EXPORTS else None
        if not (path and (found := self._defined(self.module(path), own.name, needs, depth + 1)) is not None):
            raise self._refusal(own.module, module)
        if own.bound == own.name:
            return found
        text = f"{own.bound} = {own.name}"
        if not (alias := next((other for other in module.definitions if other.text == text), None)):
            alias = Definition(module, None, DECLARATION, text, statement.line, statement.offset, (own.bound,))
            module.definitions.insert(module.definitions.index(statement), alias)
        return [*found, alias]

    def _attributes(self, name: str, user: Definition, needs: Needs) -> list[Definition] | None:
        """If `name` is a module of the repository, what `user` takes from it. `name.member` is then spelt `member`."""
        own = next((own for _, own in _imports_of(user.module, name) if not self._is_installed(own.module)), None)
        if own is None or (own.module != name and not own.name and " as " not in own.line):
            return None
        full = own.module + "." * bool(own.name and own.module.strip(".")) + own.name
        path, members = self._path(full, user.module), re.findall(rf"(?<![\w.]){name}\b(?:\.(\w+))?", user.text)
        is_hidden = own.name and (parent := self._path(own.module, user.module)) and name in self._own_names(parent)
        if not path or is_hidden:
            return None
        found: list[Definition] = []
        for member in dict.fromkeys(members):
            defined = self._defined(self.module(path), member, needs, 1) if member else None
            if not defined or re.search(rf"(?<![\w.]){member}\b|\b{name}\.{member}\s*[-+]?=(?!=)", user.text):
                raise LeftOutError(NOT_INLINED)
            user.module.renamed[f"{name}.{member}"] = member
            found += defined
        return found

    def _own_names(self, path: Path) -> set[str]:
        """What a package defines, or takes from a module, hides a module of that name."""
        module = self.module(path)
        return {name for name in module.by_name if not any(own.module == "." for _, own in _imports_of(module, name))}

    def _defined(self, module: Module, name: str, needs: Needs, depth: int = 0) -> list[Definition] | None:
        """The statements that give a module's name its value, or None if it has no such name."""
        found = [own for own in module.by_name.get(name, ()) if own.kind != IMPORT]
        if imports := list(_imports_of(module, name)):
            # A call such as `random.seed(0)` or `sys.path.append(...)` is the script's own business.
            found = [own for own in found if own.kind != DECLARATION or own.text.startswith(f"{name} =")]
        elif any(own.kind in (FUNCTION, CLASS) for own in found):
            found = [own for own in found if own.kind != DECLARATION or "=" in own.text.partition("(")[0]]
        for statement, own in imports:
            if self._is_installed(own.module):
                needs.imports.add(own.line)
            else:
                found += self._inlined(statement, own, needs, depth)
        if found or imports:
            return found
        starred = [own for _, own in _imports_of(module, "*")] if depth < _MAX_RE_EXPORTS else []
        for own in (own for own in starred if not self._is_installed(own.module)):
            path = self._path(own.module, module)
            if path and (inner := self._defined(self.module(path), name, needs, depth + 1)) is not None:
                return inner
        installed = [own.line for own in starred if self._is_installed(own.module) and name not in _BUILT_IN]
        needs.imports.update(installed)
        return [] if installed else None

    def lookup(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name = reference.path[0]
        if name == IMPORTS:
            is_guarded = "ImportError" in user.text and reference.path[1][0] != "."
            if not (self._is_installed(reference.path[1]) or is_guarded):
                raise self._refusal(reference.path[1], user.module)
            return ()
        # Only a class's own body sees its members, as in `__radd__ = __add__` or `@size.setter`.
        members = user.parent.by_name.get(name, []) if user.parent else []
        if members and user.kind == FUNCTION and name not in user.signature.replace(f"def {name}", ""):
            members = []
        found = self._attributes(name, user, needs) or self._defined(user.module, name, needs)
        return [*members, *(found or ())] if members or found is not None else self.outside(reference, user, needs)

    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        if not (reference.is_optional or reference.path[0] in _BUILT_IN):
            raise LeftOutError(UNDEFINED)
        return ()

    def complete(self, user: Definition, needs: Needs) -> None:
        super().complete(user, needs)
        if ":" in user.text or "->" in user.text:
            needs.imports.update(own.line for _, own in _imports_of(user.module, "annotations"))

    def adapted(self, text: str, definition: Definition, function: Definition) -> str:
        def respelt(found: re.Match[str]) -> str:
            is_code = found[0][0] != "#" and (found[1] is None or "f" in found[1].lower())
            return _ATTRIBUTE.sub(lambda inner: renamed.get(inner[0], inner[0]), found[0]) if is_code else found[0]

        return _TEXT_OR_ATTRIBUTE.sub(respelt, text) if (renamed := definition.module.renamed) else text

    def standard_imports(self, module: Module) -> dict[str, str]:
        """The line that imports each name which the module takes from an installed library."""
        imports = (own for name in module.by_name for _, own in _imports_of(module, name))
        return {own.bound: own.line for own in imports if self._is_installed(own.module)}

    def import_lines(self, imports: Iterable[str]) -> list[str]:
        names, plain = defaultdict(list), []
        for line in sorted(imports):
            start, _, name = line.partition(" import ")
            names[start].append(name) if name not in ("", "*") else plain.append(line)
        bound = [own.bound for line in imports for own in _imports(line) if own.name not in ("", "*")]
        if len(set(bound)) < len(bound):
            raise LeftOutError(CLASH)
        lines = [*plain, *(f"{start} import {', '.join(own)}" for start, own in names.items())]
        return sorted(lines, key=lambda line: "__future__" not in line)
