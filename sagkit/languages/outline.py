"""The outline of a source file: its functions, classes, namespaces, imports and declarations, from its syntax tree."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sagkit.languages.cpp_macros import without_macros
from sagkit.languages.syntax import parse_tree
from sagkit.languages.table import LANGUAGES

FUNCTION, CLASS, NAMESPACE, IMPORT, COMMENT = "function", "class", "namespace", "import", "comment"
DECLARATION, UNPARSED = "declaration", "unparsed"
MAX_NESTING = 50


class Declared(NamedTuple):
    """A parameter. `type` is its declaration without its name and default."""

    name: str
    type: str
    is_optional: bool


class Scope(NamedTuple):
    name: str
    is_class: bool


class Part(NamedTuple):
    """One item of an outline. For a class or a namespace, `text` is only the heading, and `members` has the rest."""

    kind: str
    text: str
    line: int
    name: str = ""
    scopes: tuple[Scope, ...] = ()
    parameters: tuple[Declared, ...] = ()
    members: tuple["Part", ...] = ()
    parses: bool = True
    span: tuple[int, int] = (0, 0)  # Its bytes in the file's UTF-8.

    @property
    def full_name(self) -> str:
        return ".".join([*(scope.name for scope in self.scopes), self.name])


def source_tree(code: str, language: str) -> Any:
    """`parse_tree` for a file of real code, in which C++ has macros that would not parse."""
    return parse_tree(without_macros(code) if language == "cpp" else code, language)


def innermost(node: Any, last: str = "") -> Any:
    """Follow C's nested declarators down to the name, or to a node of the type `last`."""
    while node.type != last:
        inner = node.child_by_field_name("declarator")
        if inner is None and node.type in ("reference_declarator", "parenthesized_declarator"):
            inner = node.named_children[-1]
        if inner is None:
            break
        node = inner
    return node


def _declared(node: Any) -> Declared:
    default = next((child for child in node.children if child.type in ("=", "equals_value_clause")), None)
    names = [child for child in [innermost(node), *node.named_children] if child.type == "identifier"]
    named = node.named_children[-1] if node.type == "spread_parameter" else node
    name = named.child_by_field_name("name") or next(iter(names), None)
    text = bytearray(node.text[: default.start_byte - node.start_byte] if default else node.text)
    if name:
        del text[name.start_byte - node.start_byte : name.end_byte - node.start_byte]
    return Declared(name.text.decode() if name else "", " ".join(text.decode().strip(": ").split()), bool(default))


def heading_of(function: Any) -> tuple[list[str], tuple[Declared, ...]]:
    """The pieces of a function's name, which C++ may qualify, and its parameters."""
    head, owners = innermost(function, "function_declarator"), []
    name = head.child_by_field_name("name") if head.type != "qualified_identifier" else head
    name = name or (head.child_by_field_name("declarator") if head.type == "function_declarator" else head)
    while name.type in ("qualified_identifier", "parenthesized_declarator"):
        owners += [scope.text.decode()] if (scope := name.child_by_field_name("scope")) else []
        name = name.child_by_field_name("name") or name.named_children[-1]
    if cast := next((node for node in (name, function.child_by_field_name("declarator")) if _is_cast(node)), None):
        return [*owners, " ".join(cast.text.decode().partition("(")[0].split())], ()
    own = "operator" if name is function else re.sub(r"(?<!\w) | (?!\w)", "", innermost(name).text.decode())
    if function.type == "operator_declaration":
        own += function.child_by_field_name("operator").type
    # A record's compact constructor takes the record's components.
    head = function.parent.parent if function.type == "compact_constructor_declaration" else head
    listed = head.child_by_field_name("parameters")
    nodes = [child for child in (listed.named_children if listed else ()) if "comment" not in child.type]
    parameters = tuple(_declared(child) for child in nodes if child.text not in (b"void", b"self", b"cls"))
    return [*(owner.replace(" ", "") for owner in owners), own], parameters


def _is_cast(node: Any) -> bool:
    return node is not None and node.type == "operator_cast"


class _Outliner:
    def __init__(self, language: str, source: bytes) -> None:
        entry = LANGUAGES[language]
        self._kinds = {name: kind for kind, names in {**entry.nodes, COMMENT: entry.comments}.items() for name in names}
        self._source = source

    def _text(self, node: Any, end: int | None = None) -> str:
        """The node's text, without the indentation of its first line."""
        before = self._source[self._source.rfind(b"\n", 0, node.start_byte) + 1 : node.start_byte].decode()
        indent = before[: len(before) - len(before.lstrip())]
        return self._source[node.start_byte : end or node.end_byte].decode().replace(f"\n{indent}", "\n").rstrip()

    def _function(self, node: Any, part: Part) -> Part:
        (*owners, own), parameters = heading_of(node)
        inside = [scope.name for scope in part.scopes]  # A class may be named like its namespace.
        qualified = (
            Scope(
                owner, owner in inside or not re.search(rb"namespace\s+%b\b" % re.escape(owner.encode()), self._source)
            )
            for owner in owners
        )
        return part._replace(kind=FUNCTION, name=own, scopes=(*part.scopes, *qualified), parameters=parameters)

    def _container(self, outer: Any, node: Any, part: Part) -> Part:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        heading = name or node.child_by_field_name("condition") or node.children[0]
        if body and self._kinds.get(body.type) != FUNCTION:
            # Python's comments at the top of a class come before its body.
            inside = [child for child in node.named_children if self._kinds.get(child.type) == COMMENT]
            inside += body.named_children
        else:
            after_heading = (child for child in node.named_children if child.start_byte >= heading.end_byte)
            inside = [child for child in after_heading if child.type != "string_literal"]
        own = name.text.decode() if name and not node.type.startswith("preproc") else ""
        scopes = (*part.scopes, Scope(own, part.kind == CLASS)) if own else part.scopes
        end = min([body.start_byte if body else node.end_byte, *(child.start_byte for child in inside[:1])])
        return part._replace(text=self._text(outer, end), name=own, members=tuple(self.parts(inside, scopes)))

    def _unwrapped(self, node: Any) -> Any:
        """A class inside a C++ class is parsed as the type of a field with no name."""
        while self._kinds.get(node.type) == "wrapper" and node.named_children:
            node = node.named_children[-1]
        is_nested = node.type == "field_declaration" and len(node.named_children) == 1
        return node.named_children[0] if is_nested else node

    def parts(self, nodes: Iterable[Any], scopes: tuple[Scope, ...]) -> Iterator[Part]:
        for outer in nodes:
            node = self._unwrapped(outer)
            kind = UNPARSED if node.is_error else self._kinds.get(node.type, DECLARATION)
            part = Part(kind, self._text(outer), outer.start_point[0] + 1, scopes=scopes, parses=not outer.has_error)
            part = part._replace(span=(outer.start_byte, outer.end_byte))
            has_body = node.child_by_field_name("body") is not None
            if kind == FUNCTION and has_body:
                yield self._function(node, part)
            elif (kind == NAMESPACE or (kind == CLASS and has_body)) and not _is_too_deep(node):
                yield self._container(outer, node, part)
            elif part.text and node.type != "access_specifier":
                yield part if kind in (IMPORT, COMMENT, UNPARSED) else part._replace(kind=DECLARATION)


def _is_too_deep(node: Any) -> bool:
    return all((node := node.parent) is not None for _ in range(2 * MAX_NESTING))


def parts_in(root: Any, source: bytes, language: str) -> list[Part]:
    """The top-level parts of a `source_tree`, with any that do not parse among them."""
    return list(_Outliner(language, source).parts(root.named_children, ()))


def outline(code: str, language: str) -> list[Part]:
    """The top-level parts of `code`. A syntax error outside any function or declaration makes it one unparsed part."""
    root = source_tree(code, language)
    parts = parts_in(root, code.encode(), language) if root and not root.is_error else None
    if parts is None or any(part.kind == UNPARSED for part in walk(parts)):
        return [Part(UNPARSED, code.strip("\n"), 1, parses=False)]
    return parts


def walk(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        yield from walk(part.members)


@lru_cache(maxsize=64)
def parts_of(code: str, language: str) -> tuple[Part, ...]:
    """Every part of the file's outline, nested ones too."""
    return tuple(walk(outline(code, language)))


def functions_of(code: str, language: str) -> list[Part]:
    return [part for part in parts_of(code, language) if part.kind == FUNCTION]


@lru_cache(maxsize=2**15)
def _mentions(text: str, name: str) -> frozenset[str]:
    """The words of a function, without the name in its own heading."""
    return frozenset(re.findall(r"\w+", re.sub(rf"\b{re.escape(name)}\b", "", text, count=1)))


def callees(function: Part, functions: Sequence[Part]) -> list[Part]:
    """The other `functions` that `function` mentions, directly or through one another, in their order."""
    by_name, reached, pending = defaultdict(list), set[str](), [function]
    for other in functions:
        by_name[other.name].append(other)
    while pending:
        caller = pending.pop()
        for name in _mentions(caller.text, caller.name) - reached:
            reached.add(name)
            pending += by_name.get(name, ())
    return [other for other in functions if other.name in reached and other != function]
