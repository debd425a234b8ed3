"""What a function takes: from its declaration in a typed language, or else from how Python code uses it."""

import ast
import re
from typing import NamedTuple

_KINDS = {
    "text": r"\bstring\b|\bString(Builder)?\b|\bstr\b|\bchar\s*\*",
    "character": r"\b[cC]har(acter)?\b",
    "decimal": r"\b([dD]ouble|[fF]loat|decimal)\b",
    "truth": r"\b[bB]ool(ean)?\b",
}
_NESTING = re.compile(r"\b(?:vector|\w*[lL]ist|deque|Sequence)\s*[<\[]|\[|\*")
_TEXT_METHODS = {name for name in dir(str) if not hasattr(list, name)}
_TEXT_NAME = re.compile(r"(s|st|str|string|text|word|sentence|pattern|name)_?\d*", re.IGNORECASE)
_TAKE_SEQUENCES = {"len", "sum", "sorted", "reversed", "enumerate", "zip", "set", "list", "tuple", "Counter"}


class Parameter(NamedTuple):
    """`kind` is integer, decimal, truth, character or text, inside `depth` levels of lists."""

    name: str
    kind: str = "integer"
    depth: int = 0


def declared_parameter(name: str, declaration: str) -> Parameter:
    kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, declaration)), "integer")
    depth = len(_NESTING.findall(re.sub(r"\[[^\[\]]*\]\s*$", "[]", declaration))) + ("[,]" in declaration)
    if "char" in declaration and depth:
        return Parameter(name, "text", depth - 1)
    return Parameter(name, kind, depth)


def _declarations(source: str, function: str) -> list[str] | None:
    """Each parameter's type in a definition as C++, Java and C# write it, with any brackets after its name."""
    found = re.search(rf"\b{re.escape(function)}\s*\(([^()]*)\)[\w\s,]*\{{", source, re.IGNORECASE)
    if found is None:
        return None
    parts, depth = [""], 0
    for character in found[1]:
        depth += (character in "<[") - (character in ">]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [re.sub(r"\w+\s*((\[[^]]*]\s*)*)$", r"\1", part.partition("=")[0].strip()) for part in parts if part.strip()]


def _root(node: ast.AST) -> tuple[str, int]:
    """The name under any indexing, and how deep the indexing goes."""
    depth = 0
    while isinstance(node, ast.Subscript):
        depth += not isinstance(node.slice, ast.Slice)
        node = node.value
    return node.id if isinstance(node, ast.Name) else "", depth


def _guessed(name: str, function: ast.FunctionDef) -> Parameter:
    depth, is_text = 0, bool(_TEXT_NAME.fullmatch(name))
    for node in ast.walk(function):
        sequence = node.iter if isinstance(node, ast.For | ast.comprehension) else None
        if isinstance(node, ast.Call) and len(node.args) == 1 and getattr(node.func, "id", "") in _TAKE_SEQUENCES:
            sequence = node.args[0]
        elif isinstance(node, ast.Subscript | ast.Attribute):
            sequence = node.value
        if sequence and _root(sequence)[0] == name:
            depth = max(depth, _root(sequence)[1] + 1)
            is_text |= isinstance(node, ast.Attribute) and node.attr in _TEXT_METHODS
        if isinstance(node, ast.Compare) and _root(node.left)[0] == name:
            is_text |= isinstance(getattr(node.comparators[0], "value", None), str)
    return Parameter(name, "text", max(depth - 1, 0)) if is_text else Parameter(name, "integer", depth)


def parameters(function: ast.FunctionDef, source: str) -> list[Parameter]:
    """Those of a Python function. `source` may be the program that it was translated from."""
    arguments = [*function.args.posonlyargs, *function.args.args]
    declarations = _declarations(source, function.name)
    if declarations is not None and len(declarations) == len(arguments):
        return [declared_parameter(argument.arg, text) for argument, text in zip(arguments, declarations, strict=True)]
    return [
        declared_parameter(argument.arg, re.sub(r"^(list|List)$", r"\1[int]", ast.unparse(argument.annotation)))
        if argument.annotation
        else _guessed(argument.arg, function)
        for argument in arguments
    ]
