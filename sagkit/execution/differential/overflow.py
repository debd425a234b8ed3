"""Integer overflow detection for Java, which has no such option: arithmetic is rewritten as checked calls."""

from pathlib import Path
from typing import Any

from sagkit.languages.syntax import parse_tree

_EXACT_ARITHMETIC = Path(__file__).with_name("harnesses") / "SagkitExact.java"
_METHODS = {"+": "add", "-": "subtract", "*": "multiply", "<<": "shift"}
_CASTS = {b"int": "toInt", b"long": "toLong"}
_EFFECTS = ("update_expression", "assignment_expression", "method_invocation")
_CONSTANT_PLACES = ("switch_label", "annotation")


def _has(node: Any, types: tuple[str, ...]) -> bool:
    return node.type in types or any(_has(child, types) for child in node.named_children)


def _exact(node: Any) -> str:
    def field(name: str) -> str:
        return _exact(node.child_by_field_name(name))

    sign = operator.type if (operator := node.child_by_field_name("operator")) else ""
    if node.type in _CONSTANT_PLACES or not node.children:
        return str(node.text.decode())
    if node.type == "binary_expression" and sign in _METHODS and _has(node, ("identifier",)):
        return f"SagkitExact.{_METHODS[sign]}({field('left')}, {field('right')})"
    if node.type == "assignment_expression" and sign[:-1] in _METHODS and not _has(node.children[0], _EFFECTS):
        left = field("left")
        return f"{left} = SagkitExact.like({left}, SagkitExact.{_METHODS[sign[:-1]]}({left}, {field('right')}))"
    if node.type == "cast_expression" and (cast := _CASTS.get(node.child_by_field_name("type").text)):
        return f"SagkitExact.{cast}({field('value')})"
    text, done, parts = node.text, 0, []
    for child in node.children:
        parts += [text[done : child.start_byte - node.start_byte].decode(), _exact(child)]
        done = child.end_byte - node.start_byte
    return "".join([*parts, text[done:].decode()])


def with_exact_arithmetic(code: str) -> str:
    """Rewrite a whole Java file. The result may not compile, as where an expression must be a constant."""
    root = parse_tree(code, "java")
    try:
        exact = _exact(root) if root and not root.has_error else code
    except RecursionError:
        return code
    return f"{exact}\n{_EXACT_ARITHMETIC.read_text('utf-8')}"
