"""Parameter type inference: from a declaration in a typed language, or from how Python code uses a name."""

import ast
import re
import textwrap
from collections.abc import Iterable, Mapping

from sagkit.execution.differential.calls.value_types import Kind, ValueType, list_of
from sagkit.languages.syntax import parse_python

_TYPE_PATTERNS = {
    Kind.STRING: r"\bstring\b|\bString(Builder)?\b|\bstr\b|\bchar\s*\*",
    Kind.CHAR: r"\b[cC]har(acter)?\b",
    Kind.FLOAT: r"\b([dD]ouble|[fF]loat|decimal)\b",
    Kind.BOOL: r"\b[bB]ool(ean)?\b",
}
_CONTAINERS = {
    Kind.LIST: r"vector|\w*[lL]ist|[dD]eque|Sequence|Iterable|Collection",
    Kind.MAP: r"\w*[mM]ap|I?[dD]ict(ionary)?|Mapping",
    Kind.SET: r"\w*[sS]et",
    Kind.TUPLE: r"[tT]uple|pair",
    Kind.OPTIONAL: r"[oO]ptional",
}
_NESTING = re.compile(r"\b(?:vector|\w*[lL]ist|deque|Sequence)\s*[<\[]|\[|\*")
_LENGTH_NAME = re.compile(r"[nm]_?\d?|l\d?|r|c|\w*(len|length|size)\w*|rows?|col(umn)?s?", re.IGNORECASE)
_STRING_NAME = re.compile(r"(s|st|str|string|text|word|sentence|pattern|name)_?\d*", re.IGNORECASE)
_STRING_METHODS = {name for name in dir(str) if not hasattr(list, name)}
_SEQUENCE_FUNCTIONS = {"len", "sum", "sorted", "reversed", "enumerate", "zip", "set", "list", "tuple", "Counter"}


def length_names(names: Iterable[str]) -> set[str]:
    """The names that look like a sequence's length, in lower case. Together, l and r are the ends of a range."""
    lower = {name.lower() for name in names}
    return {name for name in lower - ({"l", "r"} if {"l", "r"} <= lower else set()) if _LENGTH_NAME.fullmatch(name)}


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "<[") - (character in ">]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _from_declaration(declaration: str) -> ValueType:
    if optional := re.fullmatch(r"(.+?)\s*\|\s*None", declaration):
        return ValueType(Kind.OPTIONAL, (_from_declaration(optional[1]),))
    generic = re.fullmatch(r"(?:\w+\s+)*(?:\w+(?:::|\.))*(\w+)\s*[<\[](.+)[>\]][\s&]*", declaration)
    if generic and (inner := _split(generic[2])):
        kind = next((kind for kind, pattern in _CONTAINERS.items() if re.fullmatch(pattern, generic[1])), None)
        if kind is Kind.TUPLE and "..." in inner:
            kind = Kind.LIST
        if kind and (kind is not Kind.MAP or len(inner) > 1):
            parts = inner if kind is Kind.TUPLE else inner[: 1 + (kind is Kind.MAP)]
            return ValueType(kind, tuple(map(_from_declaration, parts)))
    kind = next((kind for kind, pattern in _TYPE_PATTERNS.items() if re.search(pattern, declaration)), Kind.INT)
    depth = len(_NESTING.findall(re.sub(r"\[[^\[\]]*\]\s*$", "[]", declaration))) + ("[,]" in declaration)
    if "char" in declaration and depth:
        return list_of(ValueType(Kind.STRING), depth - 1)
    return list_of(ValueType(kind), depth)


def declared_types(source: str, function: str) -> list[str]:
    """Each parameter's type, if `source` defines the function as C++, Java or C# would. It may be any text."""
    found = re.search(rf"\b{re.escape(function)}\s*\(([^()]*)\)[\w\s,]*\{{", source, re.IGNORECASE)
    parts = _split(found[1] if found else "")
    return [re.sub(r"\w+\s*((\[[^]]*]\s*)*)$", r"\1", part.partition("=")[0].strip()) for part in parts]


def _indexed_name(node: ast.AST) -> tuple[str, int]:
    """The name under any indexing, and how deep the indexing goes."""
    depth = 0
    while isinstance(node, ast.Subscript):
        depth += not isinstance(node.slice, ast.Slice)
        node = node.value
    return node.id if isinstance(node, ast.Name) else "", depth


def _from_usage(name: str, function: ast.AST) -> ValueType:
    depth, is_string = 0, bool(_STRING_NAME.fullmatch(name))
    for node in ast.walk(function):
        sequence = node.iter if isinstance(node, ast.For | ast.comprehension) else None
        if isinstance(node, ast.Call) and len(node.args) == 1 and getattr(node.func, "id", "") in _SEQUENCE_FUNCTIONS:
            sequence = node.args[0]
        elif isinstance(node, ast.Subscript | ast.Attribute):
            sequence = node.value
        if sequence and _indexed_name(sequence)[0] == name:
            depth = max(depth, _indexed_name(sequence)[1] + 1)
            is_string |= isinstance(node, ast.Attribute) and node.attr in _STRING_METHODS
        if isinstance(node, ast.Compare) and _indexed_name(node.left)[0] == name:
            is_string |= isinstance(getattr(node.comparators[0], "value", None), str)
    return list_of(ValueType(Kind.STRING), max(depth - 1, 0)) if is_string else list_of(ValueType(Kind.INT), depth)


def python_parameters(function: str, names: Iterable[str], hints: Mapping[str, str]) -> list[ValueType]:
    """The `names` of a Python function, typed by the declarations in `hints`, annotations, defaults or usage."""
    node = parse_python(textwrap.dedent(function)).body[0]
    assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    annotations = {
        argument.arg: re.sub(r"^(list|List)$", r"\1[int]", ast.unparse(argument.annotation))
        for argument in (*node.args.posonlyargs, *node.args.args)
        if argument.annotation
    }
    defaults = zip(reversed([*node.args.posonlyargs, *node.args.args]), reversed(node.args.defaults), strict=False)
    literals = {own.arg: type(value.value).__name__ for own, value in defaults if isinstance(value, ast.Constant)}
    types = {**literals, **annotations, **hints}
    return [_from_declaration(types[name].strip()) if name in types else _from_usage(name, node) for name in names]
