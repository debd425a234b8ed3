"""Regular-expression lexers for Python, the C family and SQL. They accept broken code too.

Call them through `sagkit.languages.tokens.tokenize`, which picks a language's lexer.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TRIPLE = r'"""(?:\\.|[^\\])*?(?:"""|\Z)'
_QUOTED = r'"(?:\\.|[^"\\\n])*"?'
_STRING = r"\w{0,3}(?:%s)" % "|".join(form.replace('"', mark) for form in (_TRIPLE, _QUOTED) for mark in "\"'")  # noqa: UP031
_WORD = r"\.?\d(?:[eEpP][+-]|[\w.])*|\w+"
_PYTHON = re.compile(
    rf"#[^\n]*|\\\r?\n|(?:\A|\n)[ \t]*|{_STRING}|{_WORD}|(?:\*\*|//|<<|>>)=?|[-+*/%&|^@<>=!:]=|->|\S", re.DOTALL
)
# `>>` is two tokens, as it is where it closes two generic types.
_C = re.compile(
    rf'//[^\n]*|/\*.*?(?:\*/|\Z)|#[^\n]*|@"(?:""|[^"])*"?|{_STRING}|{_WORD}'
    r"|\+\+|--|&&|\|\||<<=?|[-+*/%&|^<>=!]=|->|=>|::|\?[?.]|\S",
    re.DOTALL,
)
_SQL = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'(?:''|[^'])*'?|"(?:""|[^"])*"?|`[^`]*`?|\[[^\]]*]|\.?\d[\w.]*|\w+|[<>!=]=|<>|\|\||\S""",
    re.DOTALL,
)


class Token(NamedTuple):
    """A token and its character span. `text` is normalised: an SQL keyword, for example, is in lower case."""

    text: str
    start: int
    end: int


def python_tokens(code: str) -> Iterator[Token]:
    """Python's tokens. Each statement but the first starts with an empty span, whose text gives its block depth."""
    widths: list[int] = []
    brackets, indent = 0, None
    for match in _PYTHON.finditer(code):
        text, (start, end) = match[0], match.span()
        if not text.strip():
            indent = None if brackets > 0 else len(text.lstrip("\n").expandtabs())
        elif text.startswith("#"):
            yield Token(text.rstrip(), start, end)
        elif not (text.startswith("\\") and text.endswith("\n")):
            if indent is not None:
                is_first, is_consistent = not widths, not widths or indent in widths or indent > widths[-1]
                widths = [*(width for width in widths if width < indent), indent]
                if not is_first:
                    yield Token("\n" * len(widths) + ("" if is_consistent else "?"), start, start)
            indent, brackets = None, brackets + (text in "([{") - (text in ")]}")
            yield Token(text, start, end)


def c_tokens(code: str) -> Iterator[Token]:
    """The tokens of C++, Java or C#. A comment or a preprocessor line is one token, with its spacing normalised."""
    for match in _C.finditer(code):
        text = match[0]
        yield Token(" ".join(text.split()) if text.startswith(("#", "//", "/*")) else text, *match.span())


def sql_tokens(code: str) -> Iterator[Token]:
    """SQLite's tokens, in lower case unless they are quoted. A final semicolon is left out."""
    matches = list(_SQL.finditer(code))
    for match in matches[:-1] if matches and matches[-1][0] == ";" else matches:
        text = match[0]
        # Labels slice the text by its span, and a few letters, such as İ, grow longer in lower case.
        keeps_case = text[0] in "'\"" or len(text.lower()) != len(text)
        yield Token(text if keeps_case else text.lower(), *match.span())
