"""Lexical tokens, the units that labels and masks are about. They depend on no model's tokenizer."""

import re
from itertools import pairwise

WORDS_AND_SYMBOLS = re.compile(r"\w+|\S")


def lexical_tokens(code: str) -> list[str]:
    """Words and single other characters. White space is no token."""
    return WORDS_AND_SYMBOLS.findall(code)


def token_spans(code: str) -> list[tuple[int, int]]:
    return [match.span() for match in WORDS_AND_SYMBOLS.finditer(code)]


def spaced_tokens(code: str) -> list[str]:
    """Each lexical token with the white space before it."""
    return [code[start:end] for start, end in pairwise([0, *(end for _, end in token_spans(code))])]
