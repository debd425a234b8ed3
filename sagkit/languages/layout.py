"""Pretty-printing of C-family code that a model wrote on one line. Only white space changes."""

from bisect import bisect_left
from collections.abc import Sequence

from sagkit.languages.masks import Span
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import tokenize

INDENT = "    "
_BEFORE_VALUES = {"=", "]", ",", "(", "return"}
_AFTER_BLOCK = {";", ",", ")", "else", "catch", "finally"}


def readable(code: str, language: str) -> str:
    """`code` with a line for each statement and with indented blocks, if it was on one line."""
    if LANGUAGES[language].lexer != "c" or "\n" in code.strip():
        return code.strip("\n").rstrip()
    parts: list[str] = []
    # For each open bracket, whether it holds statements.
    brackets, before, done, breaks = list[bool](), "", 0, False
    for _, start, end in tokenize(code, language):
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
    """Map spans of `code` to `laid_out`, which differs only in spacing. A blank span moves to the next character."""
    old, new = ([at for at, character in enumerate(text) if not character.isspace()] for text in (code, laid_out))
    if not new:
        return []
    places = ((min(bisect_left(old, start), len(new) - 1), bisect_left(old, end) - 1) for start, end in spans)
    return sorted({(new[first], new[max(first, last)] + 1) for first, last in places})
