"""The constants, variables, fields, enums and types that a source file declares."""

import re
from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

from sagkit.languages.outline import CLASS, DECLARATION, Part, source_tree, walk

CONSTANT, VARIABLE, FIELD, ENUM, TYPE, MACRO = "constant", "variable", "field", "enum", "type", "macro"
# Code that runs as the file or the class is loaded. It has no name to look for in a translation.
STATEMENT = "statement"
_VARIABLES = {"declaration", "field_declaration", "constant_declaration", "local_declaration_statement"}
_TYPES = {"struct_specifier", "class_specifier", "union_specifier", "annotation_type_declaration"}
# These define no value and no behaviour.
_INERT = re.compile(
    r"alias_declaration|friend_declaration|static_assert.*|preproc_(call|pragma|region|endregion|nullable)|"
    r"enum_constant|method_declaration|delegate_declaration|pass_statement|namespace_alias_definition|global_attribute.*"
)
# Any other macro is pasted into an expression, whose operators may then split it.
_ONE_OPERAND = re.compile(r"""-?[\w.']+(?:(?<=\d[eE])[-+]\d+)?|"(?:\\.|[^"])*"|'.'|\((?:[^()]|\([^()]*\))*\)""")
_MODIFIERS = re.compile(r"\b(const|constexpr|final|readonly|static)\b")


class Declaration(NamedTuple):
    """One name that `part` declares. `type` and `value` are source code, as are the values of an enum's `members`."""

    part: Part
    kind: str
    name: str = ""
    type: str = ""
    value: str = ""
    members: tuple[tuple[str, str], ...] = ()


def _text(node: Any, field: str) -> str:
    child = node.child_by_field_name(field)
    return str(child.text.decode()) if child else ""


def _enum(node: Any, part: Part) -> Declaration:
    """Its `value` is any code that it has besides its members, as a Java enum may."""
    inside = [child for child in node.child_by_field_name("body").named_children if "comment" not in child.type]
    named = [child for child in inside if child.child_by_field_name("name")]
    members = tuple((_text(child, "name"), child.text.decode().removeprefix(_text(child, "name"))) for child in named)
    members = tuple((name, value.strip().removeprefix("=").strip()) for name, value in members)
    others = "".join(child.text.decode().strip("; \n") for child in inside if child not in named)
    is_scoped = node.type == "enum_declaration" or any(child.type in ("class", "struct") for child in node.children)
    return Declaration(part, ENUM, _text(node, "name"), "scoped" * is_scoped, others, members)


def _variables(node: Any, part: Part, variables: Set[str]) -> Iterator[Declaration]:
    """A type is followed by its declarator's own signs, as in `int[5]` or `Node*`."""
    inner = next((child for child in node.named_children if child.type == "variable_declaration"), node)
    declarators = inner.children_by_field_name("declarator") or [
        child for child in inner.named_children if child.type == "variable_declarator"
    ]
    if not declarators:
        return
    words = set(_MODIFIERS.findall(node.text[: declarators[0].start_byte - node.start_byte].decode()))
    is_member = bool(part.scopes) and part.scopes[-1].is_class
    is_shared = "static" in words or node.type == "constant_declaration" or ("const" in words and inner is not node)
    kind = FIELD if is_member and not is_shared else CONSTANT if words - {"static"} else VARIABLE
    ends = [*(declarator.start_byte for declarator in declarators[1:]), node.end_byte]
    for declarator, end in zip(declarators, ends, strict=True):
        text = node.text[declarator.start_byte - node.start_byte : end - node.start_byte].decode().rstrip(",; \n")
        match = re.fullmatch(r"([*&\s]*(?:const\s+)?)([\w:]+)\s*((?:\[[^]]*]\s*)*)=?\s*(.*)", text, re.DOTALL)
        if match and declarator.type != "operator_cast" and not _is_prototype(declarator, variables):
            signs, name, sizes, value = match.groups()
            yield Declaration(part, kind, name.rpartition(":")[2], _text(inner, "type") + signs + sizes, value)
        elif pointer := re.match(r"\(\s*\*\s*(\w+)", text):
            yield Declaration(part, kind, pointer[1], "function", text)


def _is_prototype(declarator: Any, variables: Set[str]) -> bool:
    """The grammar takes `vector<int> seen(N)` for one too, since it does not know that N is one of the `variables`."""
    while declarator.type in ("pointer_declarator", "reference_declarator"):
        declarator = declarator.named_children[-1]
    arguments = re.split(r"[(),\s]+", _text(declarator, "parameters"))[1:-1]
    return declarator.type == "function_declarator" and not (arguments and variables >= set(arguments))


def _assigned(node: Any, part: Part) -> Iterator[Declaration]:
    """A Python statement. A docstring declares nothing."""
    inner = node.named_children[0]
    if inner.type == "assignment" and (name := _text(inner, "left")).isidentifier():
        kind = FIELD if part.scopes and _text(inner, "type") else CONSTANT if name.isupper() else VARIABLE
        yield from [Declaration(part, kind, name, value=_text(inner, "right"))] * (not name.startswith("__"))
    elif inner.type not in ("string", "ellipsis"):
        yield Declaration(part, STATEMENT)


def _declared(node: Any, part: Part, language: str, variables: Set[str]) -> Iterator[Declaration]:
    kind, specifier = node.type, node.child_by_field_name("type")
    if specifier and specifier.child_by_field_name("body"):  # As in `typedef struct { ... } Point;`.
        alias = _text(node, "declarator") * (kind == "type_definition")
        yield from (
            inner._replace(name=alias or inner.name) for inner in _declared(specifier, part, language, variables)
        )
    if kind in ("template_declaration", "global_statement"):
        yield from _declared(node.named_children[-1], part, language, variables)
    elif kind in ("enum_specifier", "enum_declaration", *_TYPES):
        if node.child_by_field_name("body"):
            yield Declaration(part, TYPE, _text(node, "name")) if kind in _TYPES else _enum(node, part)
    elif kind in _VARIABLES:
        yield from _variables(node, part, variables) if not re.match(r"extern\b[^=]*$", part.text) else ()
    elif kind == "preproc_def":
        if value := re.sub(r"\s//[^\"]*$", "", _text(node, "value")).strip():
            kind = CONSTANT if _ONE_OPERAND.fullmatch(value) else MACRO
            yield Declaration(part, kind, _text(node, "name"), value=value)
    elif kind == "preproc_function_def":
        yield Declaration(part, MACRO, _text(node, "name"))
    elif kind == "property_declaration":
        is_plain = re.search(r"\{\s*get;[\w\s;]*}$", part.text)
        yield Declaration(part, FIELD, _text(node, "name"), _text(node, "type"), "" if is_plain else part.text)
    elif kind == "expression_statement" and language == "python":
        yield from _assigned(node, part)
    elif not (_INERT.fullmatch(kind) or kind in ("type_definition", "function_definition") or part.text == ";"):
        yield Declaration(part, STATEMENT)


def _is_java_enum(part: Part) -> bool:
    """The outline has it as a class, since it may have methods."""
    return part.kind == CLASS and bool(re.search(rf"\benum\s+{re.escape(part.name)}\b", part.text))


def declarations_of(code: str, parts: Sequence[Part], language: str) -> list[Declaration]:
    """What the outline `parts` of `code` declare. Prototypes, aliases and include guards are left out."""
    declaring = [part for part in walk(parts) if part.kind == DECLARATION or _is_java_enum(part)]
    root, found, variables = source_tree(code, language), list[Declaration](), set[str]()
    for part in declaring:
        node = root.named_descendant_for_byte_range(*part.span)
        if node.parent and node.parent.type in ("expression_statement", "enum_constant"):  # They have one child.
            node = node.parent
        found += (own := list(_declared(node, part, language, variables)))
        variables |= {declaration.name for declaration in own if declaration.kind in (CONSTANT, VARIABLE)}
    return found
