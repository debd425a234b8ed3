"""The definitions of a file in any language but Python, from its outline and its tree-sitter syntax tree."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.definitions import Definition, Module
from sagkit.data.extraction.references import names_in
from sagkit.languages.outline import (
    CLASS,
    COMMENT,
    DECLARATION,
    FUNCTION,
    NAMESPACE,
    UNPARSED,
    Part,
    parts_in,
    source_tree,
)

_WRAPPERS = ("template_declaration", "friend_declaration", "export_statement", "global_statement", "field_declaration")
_SPECIAL = re.compile(r"[mM]ain|constructor|initialize|~.*|operator\b.*|[^\w$#].*|.*=")
_TEST = re.compile(r"_?[tT]ests?([_A-Z\d]\w*)?|\w+_tests?|TEST(_[FP])?")
_EMPTY_BODY = re.compile(r"\{\s*(throw\b[^;]*;\s*)?}")
_COMMENT_MARKS = re.compile(r"\A/\*+[!<]?|\s*\*+/\Z|^[ \t]*(?:\*+(?!/)|//+[!<]?|#+)", re.MULTILINE)
_NOT_DOCUMENTATION = re.compile(
    r"(?i)copyright|licen[sc]e|@file\b|\A\W*(!/|namespace\b|shellcheck|eslint|frozen_string)"
)


def _doc_comment(before: Sequence[Part], line: int) -> str:
    """The text of the comments that end on the line above, without their marks."""
    texts: list[str] = []
    for part in reversed(before):
        if part.kind != COMMENT or part.line + part.text.count("\n") != line - 1:
            break
        texts, line = [part.text, *texts], part.line
    lines = (
        re.sub(r"^\W{8,}$|</?summary>", "", own) for text in texts for own in _COMMENT_MARKS.sub("", text).split("\n")
    )
    text = textwrap.dedent("\n".join(own.rstrip() for own in lines)).strip()
    return "" if _NOT_DOCUMENTATION.search(text) else text


class TreeReader:
    """Reads one module. A subclass says in `refine` what its language's definitions mean."""

    def __init__(self, module: Module, language: str) -> None:
        self.module, self.language, self.source = module, language, module.text.encode()
        self.root = source_tree(module.text, language)

    def read(self) -> list[Definition] | None:
        """A syntax error costs only the definitions that hold it, unless it hides the file's structure."""
        if not self.root or self.root.is_error:
            return None
        found = list(self._definitions(parts_in(self.root, self.source, self.language), None))
        has_function = any(own.kind == FUNCTION or own.members for own in found)
        return found if has_function or not any(own.fault for own in found) else None

    def text(self, start: int, end: int) -> str:
        """With the indentation of its first line, so that no line of a literal has to move."""
        before = self.source[self.source.rfind(b"\n", 0, start) + 1 : start].decode()
        return before[: len(before) - len(before.lstrip())] + self.source[start:end].decode().rstrip()

    def refine(self, own: Definition, node: Any, part: Part) -> None:
        """`node` is the definition without any wrapper such as `template` or `export`."""
        if own.kind == NAMESPACE:
            own.text = ""

    def _body(self, node: Any) -> tuple[Any, Any]:
        while (body := node.child_by_field_name("body")) is None and node.type in _WRAPPERS and node.named_children:
            node = node.named_children[-1]
        return node, body

    def as_function(self, own: Definition, start: int, body: Any) -> None:
        own.kind, own.signature = FUNCTION, self.text(start, body.start_byte)
        if _SPECIAL.fullmatch(own.name) or own.name in (own.owner, own.parent and own.parent.name):
            own.skip_reason = reasons.SPECIAL
        elif _TEST.fullmatch(own.name) and not (own.parameters and own.name == "test"):
            own.skip_reason = reasons.TEST
        elif _EMPTY_BODY.fullmatch(body.text.decode()):
            own.skip_reason = reasons.EMPTY

    def _container(self, own: Definition, part: Part, body: Any) -> None:
        own.members = list(self._definitions(part.members, own))
        indent = own.text[: len(own.text) - len(own.text.lstrip())]
        if body is not None and body.text.startswith(b"{") and self.language != "ruby":
            own.text, own.closing = self.text(part.span[0], body.start_byte + 1), f"{indent}}}"
        else:
            own.text = indent + part.text

    def _definitions(self, parts: Sequence[Part], parent: Definition | None) -> Iterator[Definition]:
        for at, part in enumerate(parts):
            if part.kind != COMMENT:
                own = self._definition(part, parent)
                own.doc = _doc_comment(parts[max(at - 200, 0) : at], part.line) if own.parameters is not None else ""
                # A namespace with no heading is one that the row can do without.
                is_transparent = own.kind == NAMESPACE and not own.text
                for member in own.members if is_transparent else ():
                    member.parent = parent
                yield from own.members if is_transparent else [own]

    def _definition(self, part: Part, parent: Definition | None) -> Definition:
        outer = self.root.named_descendant_for_byte_range(*part.span)
        node, body = self._body(outer)
        names = (part.name,) if part.name else ()
        own = Definition(self.module, parent, part.kind, self.text(*part.span), part.line, part.span[0], names)
        inner = {member.span[0] for member in part.members}
        own.find_references = lambda: names_in(outer, self.source, self.language, inner).references
        if part.kind in (CLASS, NAMESPACE):
            self._container(own, part, body)
            own.fault = reasons.UNPARSED * any(member.kind == UNPARSED for member in part.members)
        else:
            own.fault = reasons.UNPARSED * (not part.parses)
        if part.kind == FUNCTION:
            own.parameters = part.parameters
            own.owner = part.scopes[-1].name.partition("<")[0] if self._is_qualified(node) else ""
            self.as_function(own, part.span[0], body or node)
        elif part.kind == DECLARATION:
            found = names_in(outer, self.source, self.language)
            own.names, own.find_references = found.declared, lambda: found.references
        self.refine(own, node, part)
        return own

    def _is_qualified(self, function: Any) -> bool:
        while (inner := function.child_by_field_name("declarator")) or function.type == "reference_declarator":
            function = inner or function.named_children[-1]
        return bool(function.type == "qualified_identifier" and function.child_by_field_name("scope"))
