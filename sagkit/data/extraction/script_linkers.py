"""JavaScript, Ruby and Bash. What a file takes from the repository's other files is copied in."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.definitions import Definition, LeftOutError, Module, Reference
from sagkit.data.extraction.linker import STANDARD, Linker, Needs
from sagkit.data.extraction.tree_definitions import TreeReader
from sagkit.languages.outline import CLASS, DECLARATION, FUNCTION, IMPORT, Part

_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function")
_EXPORT = re.compile(r"\Aexport\s+(?:default\s+)?")
_EXPORTED = re.compile(r"\A(?:module\.)?exports\.([\w$]+)(?=\s*=\s*(?:async\b|function\b|\(|[\w$]+\s*=>))")
_REQUIRE = re.compile(r"""\brequire\(\s*['"]([^'"]+)['"]\s*\)|\Aimport\b[^'"]*['"]([^'"]+)['"]""")
_CHANGED = re.compile(
    r"\A\s*(?:for\b[^\n]*\s+)?([\w$]+)(?:\.prototype)?(?:(?:\.[\w$]+|\[.*])+\s*=(?!=)|\.(?:push|set|add)\(| <<)"
)
_MAX_RE_EXPORTS = 8


class _JavaScriptReader(TreeReader):
    def text(self, start: int, end: int) -> str:
        """A row is a script, and exports nothing."""
        return _EXPORTED.sub(r"const \1", _EXPORT.sub("", super().text(start, end)))

    def refine(self, own: Definition, node: Any, part: Part) -> None:
        if own.parent:
            own.needs_class = True
            own.is_essential = (
                own.kind != FUNCTION or own.name in ("constructor", "toString", "valueOf") or "[" in own.name
            )
            if re.match(r"\s*(static\s+)?[gs]et\s+[\w#]", own.text):
                own.skip_reason = reasons.SPECIAL
        elif own.kind == DECLARATION:
            if exported := _EXPORTED.match(part.text):
                own.names = (exported[1],)
            inner = node.named_children[0] if node.named_child_count == 1 else node
            inner = node if node.type == "assignment_expression" else inner
            value = inner.child_by_field_name("value") or inner.child_by_field_name("right")
            if value and value.type in _FUNCTION_VALUES and len(own.names) == 1:
                own.parameters = ()
                self.as_function(own, own.offset, value.child_by_field_name("body"))
            elif re.fullmatch(r"(const|let|var)\b[^=]*=\s*require\([^()]*\)[\w.]*;?", own.text):
                own.kind = IMPORT
            elif not own.names and (changed := _CHANGED.match(own.text)) and changed[1] not in ("module", "exports"):
                own.names = (changed[1],)
            # Without its semicolon, a statement could run on into the next one that is copied.
            own.text += ";" * (own.text[-1] not in ";}")


class JavaScriptLinker(Linker):
    def parse(self, module: Module) -> list[Definition] | None:
        return _JavaScriptReader(module, self.language).read()

    def scopes(self, user: Definition) -> list[Definition]:
        return []

    def _path(self, name: str, module: Module) -> Path | None:
        endings = ("", ".js", ".mjs", ".cjs", "/index.js")
        return next(filter(None, (self.repository.at(module.path.parent / f"{name}{end}") for end in endings)), None)

    def _imported(self, name: str, module: Module, needs: Needs, depth: int = 0) -> Sequence[Definition] | None:
        for statement in (own for own in module.definitions if own.kind == IMPORT):
            names = re.split(r"""['"]|=""", statement.text)[0]
            if (found := _REQUIRE.search(statement.text)) and re.search(
                rf"(?<![\w$]){re.escape(name)}(?![\w$]|\s+as\b|:)", names
            ):
                origin = found[1] or found[2]
                if re.fullmatch(STANDARD["javascript"]["modules"], origin):
                    needs.imports.add(_as_require(statement.text, origin))
                    return ()
                if origin[0] == "." and (path := self._path(origin, module)) and depth < _MAX_RE_EXPORTS:
                    other, is_renamed = self.module(path), re.search(rf"(\bas\s+|:\s*){re.escape(name)}\b", names)
                    defined = [own for own in other.by_name.get(name, ()) if own.kind != IMPORT]
                    if not is_renamed and (
                        defined := defined or list(self._imported(name, other, needs, depth + 1) or ())
                    ):
                        return defined
                raise LeftOutError(reasons.NOT_INLINED if origin[0] == "." else reasons.LIBRARY)
        return None

    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name = reference.path[0]
        if (found := self._imported(name, user.module, needs)) is not None:
            return found
        if name == "require" and (inner := _REQUIRE.search(user.text)):
            if not re.fullmatch(STANDARD["javascript"]["modules"], inner[1]):
                raise LeftOutError(reasons.NOT_INLINED if inner[1][0] == "." else reasons.LIBRARY)
        elif name in ("module", "exports") and user.text.startswith(f"const {reference.path[-1]}"):
            return user.module.by_name.get(reference.path[-1], ())
        elif name not in STANDARD["javascript"]["globals"].split() and not reference.is_optional:
            raise LeftOutError(reasons.UNDEFINED)
        return ()


def _as_require(statement: str, origin: str) -> str:
    if not (found := re.match(r"(?s)import\s+(?:\*\s+as\s+)?(.*?)\s*from\b", statement)):
        return statement
    bindings = re.findall(r"\{[^}]*}|[\w$]+", found[1].replace(" as ", ": "))
    return "\n".join(f"const {binding} = require('{origin}');" for binding in bindings)


class _RubyReader(TreeReader):
    def refine(self, own: Definition, node: Any, part: Part) -> None:
        own.needs_class = True
        if node.type in ("class", "module", "singleton_class") and own.kind == CLASS:
            own.closing = own.text[: len(own.text) - len(own.text.lstrip())] + "end"
            own.is_essential = node.type == "singleton_class"
            is_mixin = node.type == "module" and not re.search(rb"\b(module_function|extend self)\b", node.text)
            for member in own.members if is_mixin else ():
                if not re.match(r"\s*def \w+\.", member.text):
                    member.skip_reason = member.skip_reason or reasons.ABSTRACT
        elif own.kind == FUNCTION:
            own.is_essential = own.skip_reason == reasons.SPECIAL or own.name in ("each", "to_s", "hash", "eql?")
        elif node.type == "assignment" and own.name[:1].islower():  # A method cannot see a script's variables.
            own.names = ()
        else:
            own.is_essential = not own.names
            own.fault = own.fault or reasons.READS_INPUT * bool(re.search(r"\b(gets|ARGV)\b", own.text))


class RubyLinker(Linker):
    def parse(self, module: Module) -> list[Definition] | None:
        return _RubyReader(module, self.language).read()

    def _required(self, module: Module) -> Iterator[Module]:
        for kind, name in re.findall(r"""(?m)^\s*require(_relative)?\W+?['"]([^'"]+?)(?:\.rb)?['"]""", module.text):
            beside = self.repository.at(module.path.parent / f"{name}.rb") if kind or name[0] == "." else None
            yield from map(
                self.module, [beside] if beside else self.repository.ending_in(f"{name}.rb", module.path)[:1]
            )

    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name = reference.path[0]
        for module in self._required(user.module):
            wrappers = [own for scope in self.scopes(user) for own in module.everything if own.names == scope.names]
            if found := [inner for own in wrappers for inner in own.by_name.get(name, ())] or module.by_name.get(name):
                return found
        libraries = [library for library, names in STANDARD["ruby"]["libraries"].items() if name in names.split()]
        needs.imports.update(f"require '{library}'" for library in libraries)
        needs.members.add(name)
        if name[0].isupper() and not libraries and name not in STANDARD["ruby"]["constants"].split():
            raise LeftOutError(reasons.UNDEFINED)
        return ()

    def complete(self, user: Definition, needs: Needs) -> None:
        super().complete(user, needs)
        if "to_set" in needs.members:
            needs.imports.add("require 'set'")


class BashLinker(Linker):
    def parse(self, module: Module) -> list[Definition] | None:
        """Only a plain assignment gives a variable its value. Any other command is the script's own work."""
        found = TreeReader(module, self.language).read()
        for own in found or ():
            if own.kind != FUNCTION and not re.match(r"\s*((readonly|declare|export|typeset)( -\w+)* )?\w+=", own.text):
                own.names = ()
        return found

    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        """Any other word may be a command, an argument or a variable of the environment."""
        for name in re.findall(r"""(?m)^\s*(?:source|\.) .*?([\w.-]+\.(?:ba)?sh)\b""", user.module.text):
            for path in self.repository.ending_in(name, user.module.path)[:1]:
                if found := self.module(path).by_name.get(reference.path[0]):
                    return found
        return ()
