"""Texts as streams of token hashes that survive reformatting, and n-gram hashes of them that survive renaming too.

A row may be prose around code, in any language, so nothing here parses. Code loses its comments, docstrings,
imports and type hints, and the brackets and separators that a formatter may add or remove. Prose keeps only its words.
"""

import keyword
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from sagkit.data.texts import HASH_MULTIPLIER, Hashes, Indices
from sagkit.languages.table import LANGUAGES

# A token's hash is odd if it is a name, which a copy may have changed, and 0 if the token is ignored.
NAME = np.uint64(1)
_IGNORED = frozenset("(){},;\\`'\"")
# An apostrophe inside a word opens no string, and a member's name is one token with its dot.
_TOKENS = (
    r"""(?<!\w)[rbfuRBFU]{0,2}(?:"(?:\\.|[^"\\\n]){0,999}+"|'(?:\\.|[^'\\\n]){0,999}+')"""
    r"|else ?:\s*if\b|[^\W\d]\w*|\d+\.\d*(?:[eE][-+]?\d+)?|\.?\d\w*|\. ?[^\W\d]\w*|[-+*/%<>=!]=|\S"
)
_STRING = re.compile(r"""(\w*)["'](.*)["']""")
_FIELD = re.compile(r"\{[^{}]*\}")
_SIGNATURE = re.compile(r"(def \w+ ?\((?:[^()]|\([^()]{0,999}+\)){0,999}+\))(?: ?->[^:\n]{1,200})?")
_HINT = re.compile(r":(?:[^,=()[\]]|\[(?:[^[\]]|\[(?:[^[\]]|\[[^[\]]*+])*+])*+])*+")
_C_KEYWORDS = {*LANGUAGES["java"].keywords.split(), "bool", "true", "false", "null", "function", "let", "var"}


class Style(NamedTuple):
    """How one family of languages is read.

    Attributes:
        pattern: It matches a token in its group, and what is skipped outside it.
        keywords: The words that are not names. With None, no word is a name, and case does not count.
        gram: The number of tokens in an n-gram.
    """

    pattern: re.Pattern[str]
    keywords: frozenset[str] | None
    gram: int


def _code_pattern(skipped: str) -> re.Pattern[str]:
    return re.compile(rf"\s*+(?:{skipped}|({_TOKENS})|\Z)")


DOCSTRING = r'''[rRuU]?(?:"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\')'''
BLOCK_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)"
PROSE = Style(re.compile(r"[^\W_]+"), None, 5)
PYTHON = Style(
    _code_pattern(rf"#.*|{DOCSTRING}|(?:from [\w.]+ )?import (?:\*|[\w.]+(?: as \w+)?(?:, ?[\w.]+)*)"),
    frozenset(keyword.kwlist),
    7,
)
C_FAMILY = Style(
    _code_pattern(rf"//.*|{BLOCK_COMMENT}|#include ?<[\w./+]*>|(?:import|using) [\w .*]{{1,200}};|std ?::"),
    frozenset(_C_KEYWORDS),
    7,
)
SQL = Style(_code_pattern(rf"--.*|{BLOCK_COMMENT}"), None, 7)
# Ruby and Bash have Python's comments.
_STYLES = {"python": PYTHON, "ruby": PYTHON, "bash": PYTHON, "sql": SQL}
_C_STATEMENT = re.compile(r"\)\s*\{|;\s*\}")
_QUERY = re.compile(r"\s*(?:select|with)\s[^:]*\sfrom\s", re.IGNORECASE)
_PYTHON_FUNCTION = re.compile(r"^[ \t]*def \w+ ?\(", re.MULTILINE)


def code_style(code: str, language: str | None) -> Style | None:
    """The style of `language`. With none, it is the one that `code` shows, or None if that may be prose."""
    if language is not None:
        return _STYLES.get(language, C_FAMILY) if language in LANGUAGES else None
    if _PYTHON_FUNCTION.search(code):
        return PYTHON
    return C_FAMILY if _C_STATEMENT.search(code) else SQL if _QUERY.match(code) else None


def raw_tokens(text: str, style: Style) -> list[str]:
    """The tokens as they are written, and an empty one for whatever is skipped."""
    if style is PYTHON:
        text = _SIGNATURE.sub(lambda signature: _HINT.sub("", signature[1]), text)
    return style.pattern.findall(text)


def token_hash(token: str, style: Style) -> int:
    if not token or token in _IGNORED:
        return 0
    if string := _STRING.fullmatch(token):
        # The fields of an f-string hold names.
        token = "'" + (_FIELD.sub("{}", string[2]) if "f" in string[1].lower() else string[2]).replace("\\", "")
    elif token[0] == "." and (member := token[1:].strip()).isidentifier():
        # A full stop may end the sentence before the code.
        token = member if member in (style.keywords or ()) else f".{member}"
    elif token.startswith("else") and ":" in token:
        token = "elif"
    elif not token.isidentifier() and not token.isdigit():
        with suppress(ValueError):
            token = repr(float(token))
    if style.keywords is None:
        return xxh3_64_intdigest(token.casefold().encode()) & ~1
    return xxh3_64_intdigest(token.encode()) & ~1 | (token.isidentifier() and token not in style.keywords)


class TokenStream:
    """The tokens of some texts, end to end.

    Attributes:
        tokens: Each token's hash.
        shapes: The same, with `NAME` for every name.
        owners: The number of the text that each token is in.
        bounds: Where each text starts, and where the last one ends.
    """

    def __init__(self, texts: Sequence[str], style: Style) -> None:
        found = [raw_tokens(text, style) for text in texts]
        hashes = {token: token_hash(token, style) for token in set(chain.from_iterable(found))}
        tokens = np.fromiter(map(hashes.__getitem__, chain.from_iterable(found)), np.uint64)
        self.tokens: Hashes = tokens[tokens != 0]
        self.owners: Indices = np.repeat(np.arange(len(texts)), list(map(len, found)))[tokens != 0]
        self.bounds: Indices = np.searchsorted(self.owners, np.arange(len(texts) + 1))
        self.shapes: Hashes = np.where(self.tokens & NAME, NAME, self.tokens)
        self._gram = style.gram

    def grams(self) -> tuple[Indices, Hashes]:
        """The start and the hash of each n-gram that lies inside one text.

        A name counts only by how far back in the n-gram it last occurred, as in Baker's parameterized matching. So
        `a = a + b` and `x = x + y` have one hash, and `x = y + x` has another.
        """
        count = max(len(self.tokens) - self._gram + 1, 0)
        back = np.zeros(len(self.tokens), np.uint64)
        for distance in range(self._gram - 1, 0, -1):
            back[distance:][self.tokens[distance:] == self.tokens[:-distance]] = distance
        hashes = np.zeros(count, np.uint64)
        for offset in range(self._gram):
            span = slice(offset, offset + count)
            hashes = (hashes + self.shapes[span] + back[span] * (back[span] <= offset)) * HASH_MULTIPLIER
            hashes ^= hashes >> np.uint64(32)
        starts = np.flatnonzero(self.owners[:count] == self.owners[self._gram - 1 :][:count])
        return starts, hashes[starts]
