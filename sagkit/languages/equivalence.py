"""Program equivalence: whether two texts are one program, spelt in two ways. Nothing is run."""

import ast

from sagkit.languages.lexers import lexer_of, real_tokens
from sagkit.languages.own_tokens import program_key as _grammar_key
from sagkit.languages.syntax import python_tree
from sagkit.languages.table import own_tokens_of


def _key(code: str, language: str | None) -> tuple[str, ...]:
    if own := own_tokens_of(language):
        return _grammar_key(code, own)
    is_python = language == "python" or (language is None and not code.rstrip().endswith(";"))
    if is_python and (tree := python_tree(code)) and tree.body:
        return (ast.dump(tree),)
    return tuple(real_tokens(code, lexer_of(language, code)))


def same_program(code: str, other: str, language: str | None) -> bool:
    """Whether the two have the same tokens in `language`, or in Python the same syntax tree."""
    return code.strip() == other.strip() or _key(code, language) == _key(other, language)
