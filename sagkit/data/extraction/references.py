"""The names that a piece of a tree-sitter syntax tree declares, and those that it uses."""

import re
import tomllib
from collections.abc import Container, Iterator
from importlib.resources import files
from typing import Any, NamedTuple

from sagkit.data.extraction.definitions import Reference

_GRAMMARS = {
    language: (frozenset(entry["bindings"].split()), frozenset(entry["scopes"].split()))
    for language, entry in tomllib.loads(
        files("sagkit.data.extraction").joinpath("grammars.toml").read_text("utf-8")
    ).items()
}
_MEMBERS = {"field_identifier", "property_identifier", "private_property_identifier", "simple_symbol"}
_NAMES = _MEMBERS | {
    *("identifier", "type_identifier", "namespace_identifier", "primitive_type", "implicit_parameter", "null"),
    *("shorthand_property_identifier", "shorthand_property_identifier_pattern"),
    *("constant", "global_variable", "class_variable", "variable_name", "word"),
}
_TYPES = {"struct_specifier", "class_specifier", "union_specifier", "enum_specifier"}
_ARGUMENTS = {"argument_list", "parameter_list"}
_ACCESS = {".", "::", "?.", "&.", "optional_chain"}
_JOINS = re.compile(rb"\s*(?:\.|::)\s*")
_MACRO_WORD = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'|//.*|/\*.*?\*/|(\.|->)?\b([A-Za-z_][\w:]*)')


class Names(NamedTuple):
    declared: tuple[str, ...]
    references: list[Reference]


class _Leaf(NamedTuple):
    node: Any
    is_binding: bool
    is_local: bool
    is_member: bool


def _leaves(top: Any, language: str, skipped: Container[int], calls: dict[int, Any]) -> Iterator[_Leaf]:
    """The names under `top` in order, but for the nodes that start at `skipped`. `calls` gets each argument list."""
    (bindings, scopes), cursor = _GRAMMARS[language], top.walk()
    parents: list[tuple[str, bool]] = [("", False)]
    token = ""  # The one before, comments aside.
    while True:
        node = cursor.node
        kind, (parent, is_local) = node.type, parents[-1]
        if kind in _NAMES or kind == "preproc_arg":
            place = cursor.field_name
            is_binding = parent in bindings or f"{parent}.{place}" in bindings or f"*.{place}" in bindings
            if parent in _TYPES and place == "name":  # `struct Node {`, but not `struct Node *next`.
                is_binding = node.parent.child_by_field_name("body") is not None
            yield _Leaf(
                node, is_binding or kind == "implicit_parameter", is_local, kind in _MEMBERS or token in _ACCESS
            )
        elif node.start_byte not in skipped and cursor.goto_first_child():
            if kind in _ARGUMENTS:
                calls[node.start_byte] = node
            parents.append((kind, is_local or kind in scopes))
            continue
        if "comment" not in kind:  # A leading `::` names the global namespace.
            token = "" if kind == "::" and token not in (*_NAMES, ">", "this", "super") else kind
        while not cursor.goto_next_sibling():
            if len(parents) == 1 or not cursor.goto_parent():
                return
            parents.pop()


def _argument_types(call: Any, text: str) -> tuple[str, ...]:
    """A variable's type is that of its one declaration in the calling code."""
    types = []
    for argument in (own for own in call.named_children if "comment" not in own.type and own.text != b"void"):
        name = argument.text.decode()
        pattern = rf"([\w:]+(?:<[\w:<>, ?]*>)?(?:\[])*[ *&]+){name}\s*[=,;):]" if name.isidentifier() else ""
        declared = set(re.findall(pattern, text)) - {"return ", "case ", "else "} if pattern else set()
        types.append(declared.pop() if len(declared) == 1 else "")
    return tuple(types)


def _macro_references(body: str, local: Container[str]) -> Iterator[Reference]:
    """The grammar leaves a macro's body as text, in which a word may be a keyword or a part of a name."""
    for access, word in _MACRO_WORD.findall(body):
        if word and word not in local:
            yield Reference(tuple(filter(None, word.split(":"))), on_object=bool(access), is_optional=True)


def _in_directive(source: bytes, offset: int) -> bool:
    return source[source.rfind(b"\n", 0, offset) + 1 : offset].lstrip().startswith(b"#")


def names_in(node: Any, source: bytes, language: str, skipped: Container[int] = ()) -> Names:
    """What a definition declares for other code, and its references to names that are not its own variables."""
    calls: dict[int, Any] = {}
    leaves = [(leaf, leaf.node.text.decode()) for leaf in _leaves(node, language, skipped, calls)]
    local = {name for leaf, name in leaves if leaf.is_binding and leaf.is_local}
    local_types = {name for leaf, name in leaves if leaf.is_binding and leaf.node.type == "type_identifier"}
    declared = dict.fromkeys(name for leaf, name in leaves if leaf.is_binding and not leaf.is_local)
    references: list[Reference] = []
    end, text = -1, node.text.decode() if calls else ""
    for leaf, name in leaves:
        start, kind = leaf.node.start_byte, leaf.node.type
        if kind == "preproc_arg":
            references += _macro_references(name, local)
        elif not leaf.is_binding:
            call = calls.get(leaf.node.end_byte)
            arguments = _argument_types(call, text) if call and language in ("cpp", "java", "csharp") else None
            if end >= 0 and language != "bash" and _JOINS.fullmatch(source, end, start):
                references[-1] = references[-1]._replace(path=(*references[-1].path, name), arguments=arguments)
            else:
                # A variable may be named like a struct in C, or like a method. `f(i) = 0` also parses as declaring `f`.
                is_other = (call and language in ("java", "cpp")) or (language == "cpp" and kind == "type_identifier")
                is_global = language == "cpp" and not leaf.is_member and source.endswith(b"::", 0, start)
                is_variable = not is_global and name in local and (name in local_types or not is_other)
                path = ("",) if is_variable and not leaf.is_member else (name.lstrip(":"),)
                is_optional = kind in ("primitive_type", "null") or bool(call and name in local)
                is_optional |= language == "cpp" and _in_directive(source, start)
                references.append(Reference(path, leaf.is_member or is_variable, arguments, is_optional, is_global))
        end = -1 if leaf.is_binding or kind == "preproc_arg" else leaf.node.end_byte
    return Names(tuple(declared), list(dict.fromkeys(references)))
