"""Java and C#, where all code is in classes. Another file's class is copied in, and packages are left behind."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.definitions import Definition, LeftOutError, Module, Reference
from sagkit.data.extraction.linker import STANDARD, Linker, Needs
from sagkit.data.extraction.references import names_in
from sagkit.data.extraction.tree_definitions import TreeReader
from sagkit.languages.outline import CLASS, DECLARATION, FUNCTION, IMPORT, Part

_BASES = re.compile(r"\s*(?:\b(?:extends|implements|permits)\b|:)[^{]*?(?=\s*\{\Z)")
_ANNOTATION = re.compile(r"@(?!interface\b)[\w.]+(?:\((?:\"(?:\\.|[^\"\\])*\"|[^()\"])*\))?\s*")
_CALLED_BY_LIBRARIES = re.compile(r"(?i)equals|(get)?hashcode|tostring|getenumerator|deconstruct|operator\b.*")
_ASSIGNED = re.compile(r"(\w+)\s*(?:\[[^;=]*])*\s*(?:[-+|]?=(?!=)|\.\w+\()|\.fill\((\w+)")
_BARE_NAME = re.compile(r"""(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//[^\n]*|/\*.*?\*/|(?:\.|::)?\w+""")
_PACKAGES = {name: package for package, names in STANDARD["java"]["packages"].items() for name in names.split()}
_NAMESPACES = {name: set(words.split()) for name, words in STANDARD["csharp"]["namespaces"].items()}


def _heading(own: Definition) -> str:
    """Its modifiers and type."""
    return re.split(r"[(={]", _ANNOTATION.sub("", own.text), maxsplit=1)[0]


@lru_cache(maxsize=1024)
def _type_parameters(heading: str) -> list[str]:
    listed = re.search(r"\b(?:class|struct|interface|record)\s+\w+\s*<((?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*)>", heading)
    return re.findall(r"(?:^|,)\s*(?:in |out )?(\w+)", re.sub(r"<[^<>]*>", "", listed[1])) if listed else []


def _has_bases(own: Definition) -> bool:
    return bool(_BASES.search(re.sub(r"<[^{]*?>", "", own.text)))


class _Reader(TreeReader):
    def refine(self, own: Definition, node: Any, part: Part) -> None:
        super().refine(own, node, part)
        if own.kind == CLASS:
            self._class(own, node)

    def _class(self, own: Definition, node: Any) -> None:
        if node.type == "enum_declaration":  # Its constants are a part of its heading.
            body = node.child_by_field_name("body")
            rest = next((child for child in body.children if child.type == "enum_body_declarations"), None)
            own.members = [member for member in own.members if rest and member.offset > rest.start_byte]
            own.text = self.text(own.offset, rest.start_byte + 1 if rest else body.end_byte - 1)
            inner = {member.offset for member in own.members}
            own.find_references = lambda: names_in(node, self.source, self.language, inner).references
        elif node.type in ("class_declaration", "struct_declaration"):
            plain = _ANNOTATION.sub("", own.text)
            own.scope_text = plain if re.search(r"<[^>]*\bextends\b|\bwhere\b", plain) else _BASES.sub("", plain)
        is_interface, has_bases = node.type == "interface_declaration", _has_bases(own)
        is_abstract = is_interface or re.search(r"\babstract\b", own.text)
        fields = {name for member in own.members if member.kind == DECLARATION for name in member.names}
        for member in own.members:
            words = set(_heading(member).split())
            if words in ({"static"}, {"static", own.name}):  # A static initializer goes with the fields that it sets.
                assigned = (name for pair in _ASSIGNED.findall(member.text) for name in pair if name in fields)
                member.names, member.parameters = tuple(dict.fromkeys(assigned)), None
            is_static = bool(words & {"static", "const", "enum", "interface", "record", "struct", "delegate"})
            is_static |= member.kind == CLASS and self.language == "csharp"
            member.needs_class = not (is_static and own.scope_text)
            is_method = not is_static and (member.kind == FUNCTION or "(" in member.text.partition("=")[0])
            member.is_essential = bool(
                (member.name == own.name or not member.names or _CALLED_BY_LIBRARIES.fullmatch(member.name))
                and not member.text.lstrip().startswith("#")
            ) or bool(
                "abstract" in words
                or (is_interface and member.kind not in (FUNCTION, CLASS))
                or (is_method and has_bases and "private" not in words)
            )
            if is_abstract and not is_static:
                member.skip_reason = member.skip_reason or reasons.ABSTRACT


class _ClassLinker(Linker):
    has_overloads = True

    def parse(self, module: Module) -> list[Definition] | None:
        return _Reader(module, self.language).read()

    def imports_of(self, module: Module) -> list[str]:
        return [" ".join(own.text.split()) for own in module.definitions if own.kind == IMPORT]

    def class_in(self, paths: Iterable[Path | None], name: str) -> Sequence[Definition]:
        return next(filter(None, (self.module(path).by_name.get(name) for path in paths if path)), ())

    def lookup(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        is_parameter = any(reference.path[0] in _type_parameters(own.text) for own in user.ancestors)
        return () if is_parameter else super().lookup(reference, user, needs)

    def is_missing_type(self, name: str, user: Definition) -> bool:
        """Whether a name that was not found is a type, which neither a base class nor the language may provide."""
        is_type = re.fullmatch(r"[A-Z]\w*[a-z]\w*(?<!Exception)(?<!Error)", name)
        return bool(is_type) and (user.kind == CLASS or not any(map(_has_bases, self.scopes(user))))

    def inherited(self, reference: Reference, user: Definition, needs: Needs) -> None:
        """A name that nothing declares may be a member of a base class. A library's type starts with a capital."""
        name = reference.path[0]
        is_called = reference.arguments is not None and len(reference.path) == 1 and f"new {name}" not in user.text
        if is_called or not re.fullmatch(r"[A-Z]\w*[a-z]\w*|[A-Z]", name):
            needs.definitions += filter(_has_bases, self.scopes(user))
        needs.members.add(name)


class JavaLinker(_ClassLinker):
    def _file(self, name: str, user: Definition) -> Path | None:
        return next(iter(self.repository.ending_in(f"{name.replace('.', '/')}.java", user.module.path)), None)

    def _member(self, full: str, user: Definition) -> Sequence[Definition]:
        """A static member or a nested class that is imported from the repository."""
        outer, _, name = full.rpartition(".")
        classes = self.class_in([self._file(outer, user)], outer.rpartition(".")[2])
        if found := [member for own in classes for member in own.by_name.get(name, ())]:
            user.module.renamed[name] = f"{classes[0].name}.{name}"  # Nothing can be imported from a row's own file.
        return found

    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name, lines = reference.path[0], self.imports_of(user.module)
        imports = {line.rstrip("; ").rpartition(" ")[2]: line for line in lines if line.startswith("import")}
        if name in ("com", "org", "net") and len(reference.path) > 2:
            raise LeftOutError(reasons.NOT_INLINED)
        if full := next((full for full in imports if full.endswith(f".{name}")), None):
            if full.startswith(("java.", "javax.")):
                needs.imports.add(imports[full])
                return ()
            if found := self.class_in([self._file(full, user)], name) or self._member(full, user):
                return found
            raise LeftOutError(reasons.NOT_INLINED if self._file(full.rpartition(".")[0], user) else reasons.LIBRARY)
        starred = [full.removesuffix(".*") for full in imports if full.endswith("*")]
        standard = [full for full in starred if full.startswith(("java.", "javax."))]
        if name[0].isupper():
            beside = self.repository.at(user.module.path.with_name(f"{name}.java"))
            if found := self.class_in([beside, *(self._file(f"{full}.{name}", user) for full in starred)], name):
                return found
        if found := [own for full in starred for own in self._member(f"{full}.{name}", user)]:
            return found
        self.inherited(reference, user, needs)
        if package := _PACKAGES.get(name):
            needs.imports.add(f"import {package}.{name};")
        elif name not in STANDARD["java"]["lang"].split() and name != "java":
            needs.imports.update(imports[f"{full}.*"] for full in standard)
            if not standard and self.is_missing_type(name, user):
                raise LeftOutError(reasons.LIBRARY if starred else reasons.UNDEFINED)
        return ()

    def adapted(self, text: str, definition: Definition, function: Definition) -> str:
        """A file may have only one public class."""
        if renamed := definition.module.renamed:
            text = _BARE_NAME.sub(lambda found: renamed.get(found[0], found[0]), text)
        is_own = definition in (function, *function.ancestors)
        return text if is_own else re.sub(r"\A([^{]*?)\bpublic\s+", r"\1", text)


class CSharpLinker(_ClassLinker):
    def outside(self, reference: Reference, user: Definition, needs: Needs) -> Sequence[Definition]:
        name, lines = reference.path[0], self.imports_of(user.module)
        if found := self.class_in(self.repository.ending_in(f"{name}.cs", user.module.path)[:1], name):
            return found
        self.inherited(reference, user, needs)
        if name[0].isupper() and not self._use(name, needs):
            standard = [line for line in lines if re.search(r"[ =]System\.", line) and line[6:-1] not in _NAMESPACES]
            needs.imports.update(["using System;", *standard])
            is_known = name in STANDARD["csharp"]["system"].split() or re.search(rf"\b{name}\s*[=:]", user.text)
            if not (is_known or standard) and self.is_missing_type(name, user):
                raise LeftOutError(reasons.UNDEFINED)
        return ()

    def _use(self, name: str, needs: Needs) -> bool:
        lines = [f"using {namespace};" for namespace, names in _NAMESPACES.items() if name in names]
        needs.imports.update(lines)
        return bool(lines)

    def complete(self, user: Definition, needs: Needs) -> None:
        """Extension methods are named only on objects."""
        super().complete(user, needs)
        called = set(re.findall(r"\.(\w+)[(<]", re.sub(r"\b(Math|Array|string)\.", "", user.text)))
        if called & _NAMESPACES["System.Linq"] or re.search(r"\bfrom \w+ in\b", user.text):
            needs.imports.add("using System.Linq;")
        for function in user.module.functions if called else ():
            if function.name in called and function.parameters and function.parameters[0].type.startswith("this "):
                needs.definitions.append(function)

    def import_lines(self, imports: Iterable[str]) -> list[str]:
        return sorted(imports, key=lambda line: line.rstrip(";"))

    def adapted(self, text: str, definition: Definition, function: Definition) -> str:
        """Out of its namespace a class is indented too far, but a literal of several lines must not change."""
        return text if re.search(r'@\$?"[^"]*\n|"""', text) else textwrap.dedent(text)
