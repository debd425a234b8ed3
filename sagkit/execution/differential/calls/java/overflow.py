"""Integer overflow detection for Java, which has no such option: arithmetic is rewritten as checked calls."""

from collections import defaultdict
from typing import Any

from sagkit.execution.differential.calls.units import harness_files
from sagkit.languages.syntax import descendants, parse_tree

_METHODS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "<<": "shift"}
# A byte or a short keeps all the bits of an unsigned value of its width.
_RANGES = {
    b"byte": "-128, 255",
    b"short": "-32768, 65535",
    b"char": "0, 65535",
    b"int": "-2147483648, 2147483647",
    b"long": "-9223372036854775808L, 9223372036854775807L",
}
_EFFECTS = {"update_expression", "assignment_expression", "method_invocation", "object_creation_expression"}
_OPERATIONS = {"binary_expression", "unary_expression", "ternary_expression", "parenthesized_expression"}
_VARIABLES = {"variable_declarator", "formal_parameter", "enhanced_for_statement"}
_CONSTANT_PLACES = {"switch_label", "annotation", "constant_declaration", "annotation_type_declaration"}


def _is_final(declaration: Any) -> bool:
    words = [word.type for child in declaration.children if child.type == "modifiers" for word in child.children]
    return "final" in words or declaration.type == "constant_declaration"


def _is_text(node: Any) -> bool:
    """Whether it is plainly a string."""
    if node.type == "parenthesized_expression" or (node.type == "binary_expression" and node.children[1].type == "+"):
        return any(map(_is_text, reversed(node.named_children)))
    return bool(node.type == "string_literal")


def _can_repeat(target: Any) -> bool:
    return b"\n" not in target.text and not any(part.type in _EFFECTS for part in descendants(target))


class _Rewriter:
    """No line moves, and a constant expression stays one, since its type and its uses depend on that."""

    def __init__(self, root: Any, exact: str) -> None:
        self._exact, self._variables = exact, defaultdict[bytes, list[Any]](list)
        self._constants: dict[bytes, bool] = {}
        for node in descendants(root):
            if node.type in _VARIABLES and (name := node.child_by_field_name("name")):
                self._variables[name.text].append(node)

    def _names_constant(self, name: bytes) -> bool:
        """A name from another file is taken for a constant if it is in capitals."""
        if name not in self._variables:
            return name.isupper()
        if name not in self._constants:
            self._constants[name] = name.isupper()  # For `MAX = Other.MAX`.
            self._constants[name] = all(
                _is_final(node.parent) and (value := node.child_by_field_name("value")) and self._is_constant(value)
                for node in self._variables[name]
            )
        return self._constants[name]

    def _is_constant(self, node: Any) -> bool:
        if node.type in _OPERATIONS:
            return all(map(self._is_constant, reversed(node.named_children)))
        if node.type == "cast_expression":
            return self._is_constant(node.child_by_field_name("value"))
        if node.type in ("identifier", "field_access"):
            return self._names_constant((node.child_by_field_name("field") or node).text)
        return bool(node.type.endswith(("_literal", "comment")) or node.type in ("true", "false"))

    def _joined(self, node: Any, replaced: Any = None, replacement: str = "") -> str:
        """The node with its children rewritten, or with one of them `replaced`."""
        text, done, pieces = node.text, 0, []
        for child in node.children:
            own = replacement if child == replaced else self.rewritten(child)
            pieces += [text[done : child.start_byte - node.start_byte].decode(), own]
            done = child.end_byte - node.start_byte
        return "".join([*pieces, text[done:].decode()])

    def _assignment(self, target: Any, sign: str, operands: str) -> str:
        left = target.text.decode()
        return f"{left} = {self._exact}.like({left}, {self._exact}.{_METHODS[sign]}({operands}))"

    def _checked(self, node: Any) -> str | None:
        field, exact = node.child_by_field_name, self._exact
        sign = operator.type if (operator := field("operator")) else ""
        if node.type == "binary_expression" and sign in _METHODS and not (_is_text(node) or self._is_constant(node)):
            return f" {exact}.{_METHODS[sign]}({self._joined(node, operator, ',')})"
        if node.type == "assignment_expression" and sign[:-1] in _METHODS:
            if _can_repeat(field("left")) and not _is_text(field("right")):
                return self._assignment(field("left"), sign[:-1], self._joined(node, operator, ","))
        elif node.type == "update_expression" and node.parent.type in ("expression_statement", "for_statement"):
            # The arm of a `switch` expression looks like a statement, but its value is used.
            if _can_repeat(target := node.named_children[0]) and node.parent.parent.type != "switch_rule":
                step = next(child.type[0] for child in node.children if not child.is_named)
                return self._assignment(target, step, f"{target.text.decode()}, 1")
        elif node.type == "cast_expression" and field("type").text in _RANGES and not self._is_constant(node):
            operand = f" {exact}.within({_RANGES[field('type').text]}, {self.rewritten(field('value'))})"
            return self._joined(node, field("value"), operand)
        elif (node.type == "unary_expression" and sign == "-" and not self._is_constant(node)) or (
            node.type == "method_invocation" and field("name").text == b"abs" and node.children[0].text == b"Math"
        ):
            return f" {exact}.negated({self._joined(node)})"
        return None

    def rewritten(self, node: Any) -> str:
        if not node.children or node.type in _CONSTANT_PLACES or (node.type == "field_declaration" and _is_final(node)):
            return str(node.text.decode())
        return self._checked(node) or self._joined(node)


def with_checked_calls(code: str, exact: str) -> str:
    """Rewrite a whole Java file to call the class `exact`. In rare cases the result does not compile."""
    root = parse_tree(code, "java")
    if root is None or root.has_error:
        return code
    try:
        return code.encode()[: root.start_byte].decode() + _Rewriter(root, exact).rewritten(root)
    except RecursionError:
        return code


def with_exact_arithmetic(code: str) -> str:
    """A whole Java program that overflow ends. In rare cases it does not compile."""
    return f"{with_checked_calls(code, 'SagkitExact')}\n{harness_files('java')['SagkitExact.java']}"
