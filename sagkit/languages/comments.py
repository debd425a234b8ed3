"""Removing comments by a program's syntax tree, so that all else stays byte for byte."""

from sagkit.languages.syntax import parser_of, syntax_tree
from sagkit.languages.table import LANGUAGES


def _comment_spans(source: bytes, language: str, *, in_macro: bool = False) -> list[tuple[int, int]]:
    spans, waiting = [], list(filter(None, [syntax_tree(source, parser_of(language))]))
    while waiting:
        node = waiting.pop()
        if node.type in LANGUAGES[language].comments:
            spans.append((node.start_byte, node.end_byte))
        elif node.type == "preproc_arg" and not in_macro:
            # The grammar leaves a macro's body unparsed, with any `//` comment still in it.
            inner = _comment_spans(node.text, language, in_macro=True)
            spans += [(node.start_byte + start, node.start_byte + end) for start, end in inner]
        else:
            waiting += node.children
    return spans


def without_comments(code: str, language: str) -> str:
    """A line that held only comments goes too. Python's docstrings are strings, and stay."""
    text = bytearray(code.encode())
    for start, end in sorted(_comment_spans(bytes(text), language), reverse=True):
        line_start = text.rfind(b"\n", 0, start) + 1
        line_end = len(text) if (found := text.find(b"\n", end)) < 0 else found
        before, after = text[line_start:start], text[end:line_end]
        if after.strip():
            # A comment parts the tokens around it.
            apart = not before or before[-1:].isspace() or after[:1].isspace()
            text[start : end + (len(after) - len(after.lstrip()) if not before.strip() else 0)] = b"" if apart else b" "
        elif before.strip() or text[:line_start].endswith(b"\\\n"):
            del text[line_start + len(before.rstrip()) : line_end]
        else:
            del text[line_start : line_end + 1]
    return text.decode().lstrip("\n").rstrip()
