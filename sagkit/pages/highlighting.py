"""Highlighting of character spans in code, for HTML pages and the terminal."""

from collections.abc import Sequence

from sagkit.languages.masks import pieces

# Consecutive pieces of code, each with the name of its style. An unhighlighted piece has the style "".
Highlighted = list[tuple[str, str]]


def highlight(code: str, spans: Sequence[Sequence[int]], style: str) -> Highlighted:
    """Split `code` into pieces, and give `style` to those inside `spans`."""
    return [(text, style if in_span else "") for text, in_span in pieces(code, spans) if text]
