"""Parsing code."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from sagkit.languages.sql import sql_fault
from sagkit.languages.table import LANGUAGES

MAX_OPEN_ANGLES = 250
_ANGLES = re.compile(rb"<<|<=|[<>;]")


def python_tree(code: str) -> ast.Module | None:
    """The syntax tree of Python code, which may be indented as a whole, or None if it does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as "\d".
            return ast.parse(textwrap.dedent(code) if code[:1].isspace() else code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_python(code: str) -> bool:
    return python_tree(code) is not None


def parser_of(language: str) -> Any:
    """A new tree-sitter parser. Threads cannot share one."""
    from tree_sitter import Language, Parser

    # From 0.24, tree-sitter warns of the way in which these grammars present themselves.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return Parser(Language(import_module(LANGUAGES[language].grammar).language()))


def syntax_tree(code: bytes, parser: Any) -> Any:
    """The root node, or None for a statement with too many open `<`.

    Each may start a comparison or a generic type. tree-sitter follows every reading, until it overflows its stack.
    """
    if code.count(b"<") > MAX_OPEN_ANGLES:
        depth = 0
        for sign in _ANGLES.findall(code):
            depth = depth + 1 if sign == b"<" else max(depth - 1, 0) if sign == b">" else depth * (sign != b";")
            if depth > MAX_OPEN_ANGLES:
                return None
    return parser.parse(code).root_node


def _has_tree(parser: Any, language: str, code: str) -> bool:
    trees = (syntax_tree((fragment % code).encode(), parser) for fragment in LANGUAGES[language].fragments)
    return any(root and not root.has_error for root in trees)


def parses(codes: Iterable[str], language: str) -> list[bool]:
    """Whether each piece of code parses. Nothing is run. Python is the version that runs sagkit."""
    with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as "\d".
        if language == "sql":
            return [sql_fault(code) is None for code in codes]
        check = _is_python if language == "python" else partial(_has_tree, parser_of(language), language)
        return list(map(check, codes))


def same_python(code: str, other: str) -> bool:
    """Whether both are Python with the same syntax tree."""
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.dump(ast.parse(code.strip())) == ast.dump(ast.parse(other.strip()))
    return False
