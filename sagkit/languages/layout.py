"""Laying out for a reader code that a model wrote on one line. Only white space changes."""

from bisect import bisect_left
from collections.abc import Sequence

from sagkit.languages.lexers import c_token_spans
from sagkit.languages.masks import Span
from sagkit.languages.table import LANGUAGES

INDENT = "    "
_BEFORE_VALUES = {"=", "]", ",", "(", "return"}
_AFTER_BLOCK = {";", ",", ")", "else", "catch", "finally"}


def readable(code: str, language: str) -> str:
    if LANGUAGES[language].lexer != "c" or "\n" in code.strip():
        return code.strip("\n").rstrip()
    parts: list[str] = []
    # For each open bracket, whether it holds statements.
    brackets, before, done, breaks = list[bool](), "", 0, False
    for start, end in c_token_spans(code):
        token, gap = code[start:end], code[done:start] * bool(before)
        closes = token in (")", "}") and bool(brackets) and brackets.pop()
        opens = token == "{" and before not in _BEFORE_VALUES and not (before == "{" and not breaks)
        if closes or (breaks and not (before == "}" and token in _AFTER_BLOCK)):
            gap = "\n" + INDENT * sum(brackets)
        elif before and (opens or (before == "}" and token.isalpha())):
            gap = " "
        parts += [gap, token]
        breaks = opens or closes or (token == ";" and (not brackets or brackets[-1]))
        brackets += [opens] * (token in ("(", "{"))
        before, done = token, end
    return "".join(parts)


def moved_spans(spans: Sequence[Span], code: str, laid_out: str) -> list[Span]:
    """Where `code`'s spans are once only its white space has changed. A blank one moves to the next character."""
    old, new = ([at for at, character in enumerate(text) if not character.isspace()] for text in (code, laid_out))
    places = (
        (min(bisect_left(old, start), len(new) - 1), bisect_left(old, end) - 1) for start, end in (spans if new else ())
    )
    return sorted({(new[first], new[max(first, last)] + 1) for first, last in places})
