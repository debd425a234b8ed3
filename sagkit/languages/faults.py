"""Faults that show without running code: it does not parse, or it reads a name that nothing defines."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from pyflakes import checker, messages

from sagkit.languages.sql import sql_fault
from sagkit.languages.syntax import parser_of, syntax_tree
from sagkit.languages.table import LANGUAGES

SYNTAX, UNDEFINED = "syntax", "undefined"
_defined = ContextVar("defined", default=frozenset[str]())


class Fault(NamedTuple):
    """`offset` is the character at which it shows. Its cause may be earlier."""

    kind: str
    offset: int
    message: str


@contextmanager
def names_defined(names: Iterable[str]) -> Iterator[None]:
    """Meanwhile these are no fault, as the other functions of a file are not."""
    token = _defined.set(frozenset(names))
    try:
        yield
    finally:
        _defined.reset(token)


def line_start(code: str, line: int) -> int:
    """The offset of a line, counted from 1. Past the last, it is the code's length."""
    return min(sum(len(text) + 1 for text in code.split("\n")[: max(line - 1, 0)]), len(code))


def _python_faults(code: str) -> list[Fault]:
    text = textwrap.dedent(code) if code[:1].isspace() else code
    try:
        with warnings.catch_warnings(action="ignore"):
            found = checker.Checker(ast.parse(text), builtins=_defined.get()).messages
    except SyntaxError as error:
        offset = line_start(code, error.lineno or 1) + max((error.offset or 1) - 1, 0)
        return [Fault(SYNTAX, min(offset, len(code)), f"SyntaxError: {error.msg}")]
    except (ValueError, RecursionError, MemoryError):
        return [Fault(SYNTAX, len(code), "SyntaxError: it cannot be parsed")]
    names: dict[str, int] = {}
    for one in sorted(found, key=lambda one: (one.lineno, one.col)):
        if isinstance(one, messages.UndefinedName | messages.UndefinedLocal):
            names.setdefault(one.message_args[0], min(line_start(code, one.lineno) + one.col, len(code)))
    return [Fault(UNDEFINED, offset, f"undefined name {name!r}") for name, offset in names.items()]


def _error_offsets(node: Any) -> Iterator[int]:
    while node.has_error and not (node.is_error or node.is_missing):
        if (child := next((child for child in node.children if child.has_error), None)) is None:
            break
        node = child
    if node.has_error:
        yield node.start_byte


def _grammar_faults(code: str, language: str) -> list[Fault]:
    """Code may be a whole file or a part of one. The reading that gets furthest places the fault."""
    parser, offsets = parser_of(language), [0]
    for fragment in LANGUAGES[language].fragments:
        if (root := syntax_tree((fragment % code).encode(), parser)) and not root.has_error:
            return []
        offsets += [offset - fragment.index("%s") for offset in (_error_offsets(root) if root else ())]
    offset = len(code.encode()[: max(offsets)].decode(errors="ignore"))
    return [Fault(SYNTAX, offset, f"syntax error at {re.split(r'[ ;]', code[offset : offset + 20])[0]!r}")]


def static_faults(code: str, language: str | None) -> list[Fault]:
    """In the order of the text. Only Python's names are checked, and with no `language` nothing is."""
    if language is None:
        return []
    if language == "sql":
        return [Fault(SYNTAX, *fault)] if (fault := sql_fault(code)) else []
    return _python_faults(code) if language == "python" else _grammar_faults(code, language)
