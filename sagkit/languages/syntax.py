"""Parsing: syntax trees from tree-sitter and from Python's `ast`, and whether code parses."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import RLock, local
from typing import Any

from sagkit.languages.sql import sql_fault
from sagkit.languages.table import LANGUAGES

MAX_OPEN_ANGLES = 250
_ANGLES = re.compile(r"<<|<=|[<>;]")
_thread_parsers, _parsing = local(), RLock()


@contextmanager
def parsing() -> Iterator[None]:
    """Let one thread at a time use Python's parser, and hide its warnings, such as those of invalid escapes.

    All threads share the warning filters. Early releases of Python 3.11 also share the depth counter of `ast.parse`,
    which then raises `SystemError` (python/cpython#106905).
    """
    with _parsing, warnings.catch_warnings(action="ignore"):
        yield


def parse_python(code: str) -> ast.Module:
    """A thread-safe `ast.parse`."""
    with parsing():
        return ast.parse(code)


def python_literal(code: str | ast.expr) -> Any:
    """A thread-safe `ast.literal_eval`."""
    with parsing():
        return ast.literal_eval(code)


def python_tree(code: str) -> ast.Module | None:
    """The syntax tree of Python code, which may be indented as a whole, or None if it does not parse."""
    try:
        return parse_python(textwrap.dedent(code) if code[:1].isspace() else code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def python_compiles(code: str) -> bool:
    """Unlike parsing, this finds a `return` outside a function. Nothing is run."""
    try:
        with parsing():
            compile(code, "<code>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def parser_of(language: str) -> Any:
    """This thread's tree-sitter parser for `language`. Threads cannot share one."""
    if language not in (parsers := vars(_thread_parsers)):
        from tree_sitter import Language, Parser

        with parsing():  # From 0.24, tree-sitter warns that these grammars' bindings are deprecated.
            parsers[language] = Parser(Language(import_module(LANGUAGES[language].grammar).language()))
    return parsers[language]


def parse_tree(code: str, language: str) -> Any:
    """The root node, or None for a statement with too many open `<`.

    Each may start a comparison or a generic type. tree-sitter follows every reading, until it overflows its stack.
    """
    if code.count("<") > MAX_OPEN_ANGLES:
        depth = 0
        for sign in _ANGLES.findall(code):
            depth = depth + 1 if sign == "<" else max(depth - 1, 0) if sign == ">" else depth * (sign != ";")
            if depth > MAX_OPEN_ANGLES:
                return None
    return parser_of(language).parse(code.encode()).root_node


def descendants(node: Any) -> Iterator[Any]:
    """A tree-sitter node and all the named nodes within it, parents first."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += node.named_children


def _parses(code: str, language: str) -> bool:
    if language == "sql":
        return sql_fault(code) is None
    if language == "python":
        return python_tree(code) is not None
    trees = (parse_tree(fragment % code, language) for fragment in LANGUAGES[language].fragments)
    return any(root and not root.has_error for root in trees)


def parses(codes: Iterable[str], language: str) -> list[bool]:
    """Whether each piece of code parses. Nothing is run. Python is parsed by the version that runs sagkit."""
    return [_parses(code, language) for code in codes]
