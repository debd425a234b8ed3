"""The features of one program that CodeBLEU compares: n-grams, subtrees and data-flow edges."""

import io
import re
import tokenize
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sagkit.languages.table import LANGUAGES
from sagkit.metrics.codebleu_dataflow import TWO_WORD_OPERATORS, Edge

_PLAIN_WEIGHT = 0.2
_LITERAL_OR_COMMENT = re.compile(r"""(?P<literal>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|//[^\n]*|/\*.*?\*/""", re.DOTALL)


@cache
def _keywords(language: str) -> frozenset[str]:
    return frozenset(LANGUAGES[language].keywords.split())


def ngrams(words: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[start:] for start in range(order)), strict=False))


def weighted_total(counts: Counter[tuple[str, ...]], language: str) -> float:
    """How many n-grams there are, where a single word that is no keyword counts for less."""
    keywords = _keywords(language)
    return sum(count * (1 if len(gram) > 1 or gram[0] in keywords else _PLAIN_WEIGHT) for gram, count in counts.items())


def _bare_python(code: str) -> str:
    parts, row, column, starts_statement = [], 0, 0, True
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        parts.append(" " * (token.start[1] - (column if token.start[0] <= row else 0)))
        is_docstring = token.type == tokenize.STRING and (starts_statement or not token.start[1])
        if not (is_docstring or token.type == tokenize.COMMENT):
            parts.append(token.string)
        (row, column), starts_statement = token.end, token.type in (tokenize.INDENT, tokenize.NEWLINE)
    return "".join(parts)


def without_comments(code: str, language: str) -> str:
    """The code with no comments, docstrings or blank lines. Python that cannot be tokenized stays as it is."""
    if language != "python":
        code = _LITERAL_OR_COMMENT.sub(lambda match: match["literal"] or " ", code)
    else:
        try:
            code = _bare_python(code)
        except (tokenize.TokenError, SyntaxError, ValueError, SystemError):
            return code
    return "\n".join(filter(str.strip, code.split("\n")))


def _is_subtree(node: Any) -> bool:
    """Whether it has children. The Python grammar on which the score was defined had no node for a stray backslash."""
    if node.type == "string_content":
        return bool(node.named_child_count)
    return bool(node.child_count) and node.type not in TWO_WORD_OPERATORS


def subtrees(root: Any, most_levels: float) -> Counter[str] | None:
    """The shape of the root and of every node that has children, or None if the tree is too deep."""
    nodes, level, levels = [], [root], 0
    while level:
        if (levels := levels + 1) > most_levels:
            return None
        nodes += level
        level = [child for node in level for child in node.children if _is_subtree(child)]
    return Counter(map(str, nodes))


def normalised_edges(edges: Iterable[Edge]) -> Counter[tuple[int | str, ...]]:
    """The edges with each name as a number, in the order of first mention, so that renaming changes nothing."""
    numbers: dict[str, int] = {}
    return Counter(
        (edge.relation, *(numbers.setdefault(name, len(numbers)) for name in (*edge.sources, edge.token.text)))
        for edge in edges
    )
