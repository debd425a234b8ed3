"""The programming languages that sagkit knows, and whether code parses in them."""

import ast
import textwrap
import warnings
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError, choices

_SUFFIXES = {".py": "python", ".java": "java", ".cs": "csharp", ".cpp": "cpp", ".cc": "cpp", ".cxx": "cpp"}
_SPELLINGS = {"py": "python", "c#": "csharp", "cs": "csharp", "c_sharp": "csharp", "c++": "cpp"}
GRAMMARS = {
    "python": "tree_sitter_python",
    "java": "tree_sitter_java",
    "csharp": "tree_sitter_c_sharp",
    "cpp": "tree_sitter_cpp",
}
# A benchmark's row may be a file, a class's members or a method's statements.
_CONTEXTS = (b"%b", b"class A {\n%b\n};", b"class A { void f() {\n%b\n} };")

LANGUAGES = tuple(GRAMMARS)


def checked_language(name: str) -> str:
    """sagkit's spelling of a language's name."""
    language = _SPELLINGS.get(name.lower(), name.lower())
    if language not in LANGUAGES:
        raise SagkitError(f"sagkit has no parser for {name!r}. {choices(language, LANGUAGES)}")
    return language


def language_of_files(paths: Iterable[Path]) -> str | None:
    """The language that all of the files' suffixes show, if they agree."""
    found = {_SUFFIXES.get(path.suffix.lower()) for path in paths}
    return found.pop() if len(found) == 1 else None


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
        return Parser(Language(import_module(GRAMMARS[language]).language()))


def _has_tree(parser: Any, code: str) -> bool:
    return any(not parser.parse(context % code.encode()).root_node.has_error for context in _CONTEXTS)


def parses(codes: Iterable[str], language: str) -> list[bool]:
    """Whether each piece of code parses. Nothing is run. Python is the version that runs sagkit."""
    with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as "\d".
        return list(map(_is_python if language == "python" else partial(_has_tree, parser_of(language)), codes))
