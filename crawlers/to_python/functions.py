"""Detokenizing upstream's functions into C++ or Java sources and Python targets as people would write them."""

import ast
import builtins
import math
import re
from typing import NamedTuple

from sagkit.languages.syntax import parse_python

_LITERAL = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')""")
# Applied in order, outside literals.
_SPACING = (
    (r"\s+", " "),
    (r" (?=[)\],;.\[])|(?<=[(\[.!~]) (?!=)", ""),
    (r"\b(?!(?:if|for|while|return|switch) )(\w+) \(", r"\1("),
    (r"(?<=[\w\]]) (?=(?:\+\+|--)[;),\]])", ""),
)
_MODULES = ("collections", "heapq", "itertools", "math", "sys")


class Pair(NamedTuple):
    """Both functions are called `name`."""

    source: str
    target: str
    name: str


def python_of_xlcost(line: str) -> str:
    """XLCoST writes a program on one line, with NEW_LINE, INDENT and DEDENT as tokens."""
    lines, depth = [], 0
    for statement in line.split("NEW_LINE"):
        marks = re.match(r"(?:\s*(?:IN|DE)DENT)*", statement)
        assert marks is not None
        depth += marks[0].count("INDENT") - marks[0].count("DEDENT")
        if text := statement[marks.end() :].strip():
            lines.append("    " * depth + text)
    return "\n".join(lines)


def _spaced(source: str) -> str:
    parts = _LITERAL.split(source)
    for pattern, replacement in _SPACING:
        parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts).strip()


def _rename(tree: ast.Module, old: str, new: str) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == old:
            node.name = new
        elif isinstance(node, ast.Name) and node.id == old:
            node.id = new


def _imports(tree: ast.Module) -> list[str]:
    """Upstream leaves out a function's imports. These cover the standard modules, and `math`'s functions."""
    read, bound = set(), set(dir(builtins))
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                read.add(name)
            case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.arg(arg=name):
                bound.add(name)
            case ast.alias():
                bound.add(node.asname or node.name)
    free = read - bound
    of_math = ", ".join(sorted(name for name in free if callable(getattr(math, name, None))))
    return [f"import {name}" for name in _MODULES if name in free] + [f"from math import {of_math}"] * bool(of_math)


def paired(source: str, python: str) -> Pair | None:
    """The Python function takes the source's name. None if either side has no function, or the Python is broken."""
    source = _spaced(source)
    try:
        tree, called = parse_python(python), re.search(r"(\w+)\(", source)
        function = next((node for node in tree.body if isinstance(node, ast.FunctionDef)), None)
        if not (called and function):
            return None
        _rename(tree, function.name, called[1])
        target = "\n".join([*_imports(tree), ast.unparse(tree)])
        parse_python(target)  # The new name may be one of Python's keywords.
    except (SyntaxError, ValueError):
        return None
    return Pair(source, target, called[1])
