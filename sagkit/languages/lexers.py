"""A language's real tokens. Literals stay whole, and Python's blocks are tokens. Broken code is lexed too."""

import re
from collections.abc import Iterator

from sagkit.languages.own_tokens import program_key
from sagkit.languages.syntax import parses
from sagkit.languages.table import LANGUAGES, own_tokens_of

_TRIPLE = r'"""(?:\\.|[^\\])*?(?:"""|\Z)'
_QUOTED = r'"(?:\\.|[^"\\\n])*"?'
_STRING = r"\w{0,3}(?:%s)" % "|".join(form.replace('"', mark) for form in (_TRIPLE, _QUOTED) for mark in "\"'")  # noqa: UP031
_WORD = r"\.?\d(?:[eEpP][+-]|[\w.])*|\w+"
_PYTHON = re.compile(rf"#[^\n]*|\\\n|\n[ \t]*|{_STRING}|{_WORD}|(?:\*\*|//|<<|>>)=?|[-+*/%&|^@<>=!:]=|->|\S", re.DOTALL)
# `>>` is two tokens, as it is where it closes two generic types.
_C = re.compile(
    rf'//[^\n]*|/\*.*?(?:\*/|\Z)|#[^\n]*|@"(?:""|[^"])*"?|{_STRING}|{_WORD}'
    r"|\+\+|--|&&|\|\||<<=?|[-+*/%&|^<>=!]=|->|=>|::|\?[?.]|\S",
    re.DOTALL,
)


def _python_tokens(code: str) -> Iterator[str]:
    """A line break and its indentation become one token: a newline for each block that the line is in, and one more."""
    widths: list[int] = []
    brackets, indent = 0, None
    for token in _PYTHON.findall("\n" + code):
        if token[0] == "\n":
            indent = None if brackets > 0 else len(token[1:].expandtabs())
        elif token != "\\\n":
            if indent is not None and token[0] != "#":
                is_known = indent in widths or not widths or indent > widths[-1]
                widths = [*(width for width in widths if width < indent), indent]
                yield "\n" * len(widths) + ("" if is_known else "?")
            indent, brackets = None, brackets + (token in "([{") - (token in ")]}")
            yield token.rstrip() if token[0] == "#" else token


def c_token_spans(code: str) -> list[tuple[int, int]]:
    return [match.span() for match in _C.finditer(code)]


def real_tokens(code: str, lexer: str) -> list[str]:
    code = code.replace("\r\n", "\n")
    if lexer == "python":
        return list(_python_tokens(code))
    return [" ".join(token.split()) if token.startswith(("#", "//", "/*")) else token for token in _C.findall(code)]


def lexer_of(language: str | None, reference: str) -> str:
    """With no language, lines and their indentation count unless the reference has C's kind of line ends."""
    if language:
        return LANGUAGES[language].lexer
    is_like_c = re.search(r"[;{}]\s*$", reference, re.MULTILINE) and not parses([reference], "python")[0]
    return "c" if is_like_c else "python"


def same_tokens(code: str, reference: str, language: str | None) -> bool:
    if code == reference:
        return True
    if own := own_tokens_of(language):
        return program_key(code, own) == program_key(reference, own)
    if "".join(code.replace("\\", "").split()) != "".join(reference.replace("\\", "").split()):
        return False
    lexer = lexer_of(language, reference)
    return real_tokens(code, lexer) == real_tokens(reference, lexer)
