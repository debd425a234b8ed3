"""The tokens of a language in which letter case or a space has its own meaning, as in SQL or a shell."""

from bisect import bisect_right
from threading import local
from typing import Any

from sagkit.languages.sql import sql_tokens
from sagkit.languages.syntax import parser_of, syntax_tree
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import WORDS_AND_SYMBOLS

_threads = local()


def _root(code: str, language: str) -> Any:
    if language not in (parsers := vars(_threads)):
        parsers[language] = parser_of(language)
    return syntax_tree(code.encode(), parsers[language])


def _leaves(code: str, language: str) -> list[tuple[int, str]]:
    """What a grammar gives no node, as it may in broken code, is split into words and signs."""
    source, atoms, tokens, done, offset = code.encode(), LANGUAGES[language].atoms, [], 0, 0
    waiting = list(filter(None, [_root(code, language)]))
    while True:
        node = waiting.pop() if waiting else None
        if node and node.children and node.type not in atoms:
            waiting += reversed(node.children)
            continue
        start, end = (max(node.start_byte, done), max(node.end_byte, done)) if node else (len(source),) * 2
        gap, text = source[done:start].decode(), source[start:end].decode()
        tokens += [
            (offset + match.start(), match[0]) for match in WORDS_AND_SYMBOLS.finditer(gap.replace("\\\n", "  "))
        ]
        tokens += [(offset + len(gap), text)] * bool(text.strip())
        done, offset = end, offset + len(gap) + len(text)
        if node is None:
            return tokens


def placed_tokens(code: str, language: str) -> list[tuple[int, str]]:
    """Each with the offset at which it starts."""
    return sql_tokens(code) if language == "sql" else _leaves(code, language)


def own_tokens(code: str, language: str) -> list[str]:
    return [text for _, text in placed_tokens(code, language)]


def program_key(code: str, language: str) -> tuple[str, ...]:
    """Equal for programs with the same tokens in the same tree, so that a line break counts where it ends a command."""
    code = code.replace("\r\n", "\n").strip()
    shape, root = [], None if language == "sql" else _root(code, language)
    waiting = [root] if root else []
    while waiting:
        shape.append(f"{(node := waiting.pop()).type} {node.named_child_count}")
        waiting += node.named_children
    return (*own_tokens(code, language), *shape)


def lexical_keys(code: str, language: str) -> list[str]:
    """One for each lexical token: its text as the language reads it, marked if it goes on with a longer token."""
    tokens, keys = placed_tokens(code, language), []
    starts, before = [start for start, _ in tokens], 0
    for match in WORDS_AND_SYMBOLS.finditer(code):
        start, text = tokens[at - 1] if (at := bisect_right(starts, match.start())) else (0, "")
        is_inside = match.end() <= start + len(text)
        own = text[max(before - start, 0) : match.end() - start] if is_inside else match[0]
        keys.append("\0" * (is_inside and match.start() > start) + own)
        before = match.end()
    return keys
