"""Highlighting of character spans and token differences in code, for HTML pages and the terminal."""

from collections.abc import Sequence

from sagkit.languages.masks import mask_spans, pieces

# Consecutive pieces of code, each with the name of its style. An unhighlighted piece has the style "".
Highlighted = list[tuple[str, str]]


def highlight(code: str, spans: Sequence[Sequence[int]], style: str) -> Highlighted:
    """Split `code` into pieces, and give `style` to those inside `spans`."""
    return [(text, style if in_span else "") for text, in_span in pieces(code, spans) if text]


def highlight_difference(code: str, other: str | None, style: str) -> Highlighted:
    """Give `style` to the tokens of `code` that are not on its longest common subsequence with `other`."""
    from sagkit.languages.alignment import lcs_labels  # It loads pyarrow, which `sagkit --help` should not wait for.

    return highlight(code, [] if other is None else mask_spans(code, lcs_labels(code, [other])), style)
