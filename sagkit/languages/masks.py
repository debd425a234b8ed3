"""Masks: the character spans of a draft that are to be rewritten."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby

from sagkit.languages.tokens import token_spans

Span = tuple[int, int]


def mask_spans(draft: str, labels: Iterable[int]) -> list[Span]:
    """The character span of each run of 0s in `labels`."""
    spans = []
    for label, members in groupby(zip(labels, token_spans(draft), strict=True), key=lambda pair: pair[0]):
        if not label:
            run = [span for _, span in members]
            spans.append((run[0][0], run[-1][1]))
    return spans


def unmasked_parts(draft: str, spans: Sequence[Sequence[int]]) -> list[str]:
    """The text before, between and after the masks, byte for byte: one part more than there are spans."""
    edges = [0, *chain.from_iterable(spans), len(draft)]
    return [draft[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def masked_text(draft: str, spans: Sequence[Sequence[int]]) -> str:
    """The draft with `<mask>` for each span. An encoder-decoder gets the spans, and its own mask token."""
    return "<mask>".join(unmasked_parts(draft, spans))


def pieces(code: str, spans: Sequence[Sequence[int]]) -> list[tuple[str, bool]]:
    """Split `code` at the edges of `spans`. Each piece comes with whether it is inside a span."""
    edges = [0, *sorted(edge for span in spans for edge in span), len(code)]
    return [(code[edges[at] : edges[at + 1]], bool(at % 2)) for at in range(len(edges) - 1)]
