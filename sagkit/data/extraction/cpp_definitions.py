"""What is particular to the definitions of C and C++: prototypes, access labels, macros and conditionals."""

import re
from typing import Any

from sagkit.data.extraction import definitions as reasons
from sagkit.data.extraction.definitions import Definition, Reference
from sagkit.data.extraction.tree_definitions import TreeReader
from sagkit.languages.cpp_macros import without_macros
from sagkit.languages.outline import CLASS, DECLARATION, FUNCTION, IMPORT, NAMESPACE, Part, heading_of, innermost

_MACRO = re.compile(rb"\b_*[A-Z][A-Z\d_]{2,}\b(?:\([^()\n]*\))?[ \t]*")
_ALLOCATION = re.compile(
    r"(?m)(^[ \t]*|[{;] *|\(\()((?:\w[\w ]*\*[ *]*)?)(\**[\w.>\[\]-]+)(\s*=\s*)(?=(?:m|c|re)alloc\()"
)


def is_prototype(own: Definition) -> bool:
    """Whether it declares a function, or a variable, that something else must define."""
    if own.kind != DECLARATION or re.search(r"=\s*(0|default|delete)\s*;\Z", own.text):
        return False
    return own.parameters is not None or bool(re.match(r"\s*extern\b[^=]*\Z", own.text))


def is_forward_declaration(own: Definition) -> bool:
    return bool(re.fullmatch(r"\s*(class|struct)\s+\w+;", own.text))


def is_conditional(own: Definition) -> bool:
    return own.kind == NAMESPACE and own.text.lstrip().startswith("#")


def _cast(found: re.Match[str]) -> str:
    declared = re.sub(r"\b(static|register) ", "", found[2]).strip()
    return f"{found[0]}({declared or f'decltype(+{found[3]})'})"


class CppReader(TreeReader):
    def text(self, start: int, end: int) -> str:
        """Export and attribute macros, which the parser was not shown, are left out. C's allocations get a cast."""
        masked, text = without_macros(self.module.text), super().text(start, end)
        if masked != self.module.text:
            seen = self.root.text[start - self.root.start_byte : end - self.root.start_byte]
            kept = _MACRO.sub(
                lambda found: found[0] if seen[found.start() : found.end()].strip() else b"",
                (head := self.source[start:end].partition(b"{"))[0],
            )
            if b"#" not in head[0]:
                text = text[: len(text) - len(text.lstrip())] + (kept + head[1] + head[2]).decode().rstrip()
        return _ALLOCATION.sub(_cast, text) if self.module.path.suffix == ".c" and "alloc(" in text else text

    def refine(self, own: Definition, node: Any, part: Part) -> None:
        if own.kind == NAMESPACE:
            self._namespace(own, node)
        elif own.kind == CLASS:
            self._class(own, node)
        elif own.kind == IMPORT and node.type == "using_declaration":
            own.kind = DECLARATION
            own.names = () if re.match(r"\s*using\s+namespace\b", own.text) else (re.findall(r"\w+", own.text)[-1],)
        elif own.kind == DECLARATION and not node.type.startswith("preproc"):
            self._declaration(own, self.root.named_descendant_for_byte_range(*part.span))

    def _declaration(self, own: Definition, node: Any) -> None:
        own.text += ";" * (not own.text.endswith(";"))
        while node.type in ("template_declaration", "friend_declaration"):
            node = node.named_children[-1]
        head = innermost(node, "function_declarator")
        inner = head.child_by_field_name("declarator") if head.type == "function_declarator" else None
        if defaulted := re.match(r"\s*(\w+)::(~?\w+)\(\)\s*=\s*default;", own.text):  # It parses as an assignment.
            own.owner, own.names, own.parameters, own.fault = defaulted[1], (defaulted[2],), (), ""
            own.find_references = lambda: [Reference((own.owner,))]
        elif inner and node.type != "type_definition" and inner.type != "parenthesized_declarator" and not own.fault:
            (*owners, name), own.parameters = heading_of(node)
            own.names, own.owner = (name,), "".join(owners[-1:]).partition("<")[0]
        elif (name := innermost(node)).type == "qualified_identifier":  # A static field's value.
            *_, own.owner, last = ["", *re.findall(r"\w+", re.sub("<.*>", "", name.text.decode()))]
            own.names = (last,)
        elif node.type in ("struct_specifier", "class_specifier") and (name := node.child_by_field_name("name")):
            own.names, own.find_references = (name.text.decode(),), tuple

    def _namespace(self, own: Definition, node: Any) -> None:
        guard = re.match(r"\s*#\s*if(?:ndef\s+|\s*!\s*defined\W+)(\w+)", own.text)
        is_guard = guard and own.members and own.members[0].text.split()[-1:] == [guard[1]] and len(own.members) > 1
        if node.type == "linkage_specification" or is_guard:
            own.text = ""
        elif is_conditional(own):
            own.text = re.split(r"(?<!\\)\n", self.source[own.offset : node.end_byte].decode(), maxsplit=1)[0]
            own.closing = "#endif" * (node.type in ("preproc_if", "preproc_ifdef"))
            for function in (member for member in own.members if member.kind == FUNCTION):
                function.skip_reason = function.skip_reason or reasons.CONDITIONAL

    def _class(self, own: Definition, node: Any) -> None:
        own.closing += ";"
        own.names = tuple(name.partition("<")[0].rpartition(":")[2] for name in own.names)
        labels = [child for child in node.child_by_field_name("body").children if child.type == "access_specifier"]
        has_bases = any(child.type == "base_class_clause" for child in node.children)
        is_abstract = any(re.search(r"(?s)\bvirtual\b.*=\s*0;\Z", member.text) for member in own.members)
        own.scope_text = "" if has_bases else own.text
        for member in own.members:
            above = [label.text.decode() for label in labels if label.start_byte < member.offset]
            member.section = "".join(f"{own.closing[:-2]}{label}:" for label in above[-1:])
            words = set(re.findall(r"\w+", re.split(r"[{=]", member.text, maxsplit=1)[0]))
            is_static = member.kind == CLASS or bool(words & {"static", "typedef", "using", "enum"})
            member.needs_class = not (is_static and own.scope_text)
            is_special = member.name.lstrip("~") == own.name or member.name.startswith("operator")
            is_field = member.parameters is None and not is_static
            member.is_essential = bool(is_special or is_field or words & {"virtual", "override"})
            member.is_essential |= member.name in ("begin", "end")
            if is_abstract and not is_static:
                member.skip_reason = member.skip_reason or reasons.ABSTRACT
