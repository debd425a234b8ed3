"""Parsing code."""

import ast
import textwrap
import warnings
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import Any

from sagkit.languages.table import LANGUAGES


def _is_python(code: str) -> bool:
    try:
        ast.parse(textwrap.dedent(code) if code[:1].isspace() else code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def parser_of(language: str) -> Any:
    """A new tree-sitter parser. Threads cannot share one."""
    from tree_sitter import Language, Parser

    # From 0.24, tree-sitter warns of the way in which these grammars present themselves.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return Parser(Language(import_module(LANGUAGES[language].grammar).language()))


def _has_tree(parser: Any, language: str, code: str) -> bool:
    trees = (parser.parse((fragment % code).encode()) for fragment in LANGUAGES[language].fragments)
    return any(not tree.root_node.has_error for tree in trees)


def parses(codes: Iterable[str], language: str) -> list[bool]:
    """Whether each piece of code parses. Nothing is run. Python is the version that runs sagkit."""
    with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as "\d".
        check = _is_python if language == "python" else partial(_has_tree, parser_of(language), language)
        return list(map(check, codes))
