"""The declarations of a C++ file that its harness needs, each with the place where code can be added in its scope."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sagkit.languages.outline import MAX_NESTING, innermost

CLASSES = ("class_specifier", "struct_specifier")
_CONDITIONALS = ("preproc_if", "preproc_ifdef", "preproc_elif", "preproc_elifdef", "preproc_else")
_WRAPPERS = ("template_declaration", "friend_declaration")
_DIRECTIVE = re.compile(rb"(?:\\\r?\n|/\*.*?\*/|[^\n])*", re.DOTALL)


class Declaration(NamedTuple):
    """A node outside any function's body."""

    node: Any
    whole: Any  # The statement that it is, or is the type of, with any `template` before it.
    classes: tuple["Declaration", ...] = ()  # Those around it, the outermost first.
    templates: tuple[Any, ...] = ()  # Its own lists of template parameters.
    conditions: tuple[str, ...] = ()  # The directives that decide if it is compiled, inside its outermost class.
    access: str = "public"

    @property
    def name(self) -> str:
        name = self.node.child_by_field_name("name")
        if name is None and self.whole.type == "type_definition":
            names = self.whole.children_by_field_name("declarator")
            name = next((own for own in names if own.type == "type_identifier"), None)
        return text_of(name) if name else ""

    @property
    def end(self) -> int:
        """The byte after it and its semicolon."""
        after = self.whole.next_sibling
        while after and after.type == "comment":
            after = after.next_sibling
        return int((after if after and after.type == ";" else self.whole).end_byte)

    @property
    def end_of_block(self) -> int:
        """The last place in its namespace, and under the same `#if`. What is declared after it is known there."""
        last = whole = (self.classes[0] if self.classes else self).whole
        while (whole := whole.next_named_sibling) and whole.type not in _CONDITIONALS[2:] and not whole.has_error:
            last = whole if whole.type in (*CLASSES, "template_declaration") else last
        if last.parent.type == "linkage_specification":
            last = last.parent
        return Declaration(last, last).end

    def has(self, keyword: str) -> bool:
        return any(child.text == keyword.encode() for child in self.node.children)

    def guarded(self, code: str) -> str:
        """`code`, to be compiled only if this declaration is."""
        closings = ["#endif" for line in self.conditions if re.match(r"#\s*if", line)]
        return "\n".join(["", *self.conditions, code, *closings, ""]) if closings else code


def text_of(node: Any) -> str:
    """A node's code, on one line and without comments."""
    return " ".join(re.sub(r"//.*|(?s:/\*.*?\*/)", " ", node.text.decode()).split())


def directive_at(source: bytes, node: Any) -> str:
    found = _DIRECTIVE.match(source, node.start_byte)
    assert found
    return found[0].decode()


def is_function(declarator: Any) -> bool:
    """False for a pointer to a function."""
    head = innermost(declarator, "function_declarator")
    inner = head.child_by_field_name("declarator")
    return head.type == "function_declarator" and not (inner.type == "parenthesized_declarator" and b"*" in inner.text)


def _within(parent: Any, source: bytes, place: Declaration, depth: int) -> Iterator[Declaration]:
    heading = [parent.child_by_field_name(field) for field in ("condition", "name")]
    for whole in parent.named_children if depth < MAX_NESTING else ():
        node, templates = whole, []
        while node.type in _WRAPPERS and node.named_children:
            templates += node.children_by_field_name("parameters")
            node = node.named_children[-1]
        if node.type == "access_specifier":
            place = place._replace(access=text_of(node))
        elif node.type in _CONDITIONALS:
            conditions = (*place.conditions, directive_at(source, node)) if place.classes else ()
            yield from _within(node, source, place._replace(conditions=conditions), depth + 1)
        elif node.type in ("namespace_definition", "linkage_specification"):
            body = node.child_by_field_name("body")
            yield from _within(body if body.type == "declaration_list" else node, source, place, depth + 1)
        elif node not in heading and node.type != "comment":
            own = place._replace(node=node, whole=whole, templates=tuple(templates))
            if (inner := node.child_by_field_name("type")) and inner.child_by_field_name("body"):
                yield own
                own = own._replace(node=(node := inner))
            yield own
            if node.type in CLASSES and (body := node.child_by_field_name("body")):
                access = "private" if node.type == "class_specifier" else "public"
                yield from _within(body, source, own._replace(classes=(*own.classes, own), access=access), depth + 1)


def declarations(root: Any, source: bytes) -> list[Declaration]:
    """Everything that is declared in a file's namespaces and classes, in order."""
    return list(_within(root, source, Declaration(root, root), 0)) if root else []
