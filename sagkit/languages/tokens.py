"""The tokenizer for source code. It depends on no model's vocabulary.

`tokenize` gives a language's tokens. With no language it gives lexical tokens, which are words and single symbols.
Those are the unit of `draft_tokens`, of labels and of masks in every language.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from sagkit.languages.lexers import Token, c_tokens, python_tokens, sql_tokens
from sagkit.languages.syntax import parse_tree
from sagkit.languages.table import LANGUAGES

_LEXICAL = re.compile(r"(\w+|\S)")
_LEXERS = {"python": python_tokens, "c": c_tokens, "sql": sql_tokens}


def _lexical(code: str, offset: int = 0) -> Iterator[Token]:
    return (Token(match[0], offset + match.start(), offset + match.end()) for match in _LEXICAL.finditer(code))


def _leaves(code: str, language: str) -> Iterator[Token]:
    """The leaves of the syntax tree. Text that no leaf covers, as in broken code, is split into lexical tokens."""
    source, atoms = code.encode(), LANGUAGES[language].atoms
    pending = list(filter(None, [parse_tree(code, language)]))
    byte = character = 0
    while True:
        node = pending.pop() if pending else None
        if node and node.children and node.type not in atoms:
            pending += reversed(node.children)
            continue
        start, end = (max(node.start_byte, byte), max(node.end_byte, byte)) if node else (len(source),) * 2
        gap, text = source[byte:start].decode(), source[start:end].decode()
        if gap.strip():
            yield from _lexical(gap.replace("\\\n", "  "), character)
        byte, character = end, character + len(gap) + len(text)
        if text.strip():
            yield Token(text, character - len(text), character)
        if node is None:
            return


def tokenize(code: str, language: str | None) -> list[Token]:
    """The tokens of `code` in `language`, with their character spans. Literals stay whole, and broken code is fine."""
    if language is None:
        return list(_lexical(code))
    lexer = LANGUAGES[language].lexer
    return list(_leaves(code, language) if lexer == "tree" else _LEXERS[lexer](code))


def token_texts(code: str, language: str | None) -> list[str]:
    """The tokens of `tokenize`, without their spans."""
    return [token.text for token in tokenize(code, language)] if language else lexical_tokens(code)


def comparison_language(language: str | None) -> str | None:
    """The language by whose tokens labels, BLEU and near duplicates compare code, or None for lexical tokens.

    Python and the C family are compared by lexical tokens, as in the papers.
    """
    entry = LANGUAGES.get(language or "")
    return language if entry and entry.lexer not in ("python", "c") else None


def lexical_tokens(code: str) -> list[str]:
    """The words and single symbols of `code`. White space is not a token."""
    return _LEXICAL.findall(code)


def gaps_and_tokens(code: str) -> list[str]:
    """All of `code`, with lexical tokens at the odd indices and the white space around them at the even ones."""
    return _LEXICAL.split(code)


def token_spans(code: str) -> list[tuple[int, int]]:
    """The character span of each lexical token."""
    return [match.span() for match in _LEXICAL.finditer(code)]


def spaced_tokens(code: str) -> list[str]:
    """Each lexical token with the white space before it."""
    return [code[start:end] for start, end in pairwise([0, *(end for _, end in token_spans(code))])]
