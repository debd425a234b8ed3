"""The form that a model's sources had in training, and putting a user's function into it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Self

from sagkit.core.records import Record
from sagkit.languages.comments import without_comments
from sagkit.languages.lexers import c_token_spans, real_tokens
from sagkit.languages.outline import functions_of
from sagkit.languages.table import LANGUAGES

_ROWS, _LEAST_SEEN, _RARE = 400, 3, 0.1
_CONTROL = {"if", "for", "while", "switch", "catch", "return", "else", "do"}
# The lexer has these as two tokens, and a space would make them mean something else.
_ONE_OPERATOR = {">>", ">>=", "..", ".*", "->*", "<=>", "??=", "##"}


def _kind(token: str) -> str:
    if token in _CONTROL:
        return "if"
    return '""' if re.search("[\"']", token) else "a" if re.search(r"\w", token) else token


def _gaps(code: str) -> Iterator[tuple[str, str, str]]:
    """Each token, the white space after it, and the next token."""
    for (start, end), (first, last) in pairwise(c_token_spans(code)):
        yield code[start:end], code[end:first], code[first:last]


def _is_program(code: str, language: str) -> bool:
    functions = [part.name.lower() for part in functions_of(code, language)]
    return "main" in functions or (language == "python" and bool(re.search(r"\binput\(|\bstdin\b", code)))


class SourceForm(Record):
    """`spacing` has pairs of kinds of token, each after a + if a space goes between them, and else after a -."""

    whole_files: bool = False
    one_line: bool = False
    comments: bool = False
    names_std: bool = True
    spacing: str = ""

    @classmethod
    def of(cls, sources: Sequence[str], language: str) -> Self:
        """From rows spaced evenly through `sources`."""
        rows, votes = sources[:: max(len(sources) // _ROWS, 1)], Counter[tuple[str, bool]]()

        def share(has: Callable[[str], bool]) -> float:
            return sum(map(has, rows)) / len(rows)

        one_line = LANGUAGES[language].lexer == "c" and share(lambda row: "\n" in row.strip()) < _RARE
        for row in rows if one_line else ():
            votes.update((f"{_kind(left)}`{_kind(right)}", bool(gap)) for left, gap, right in _gaps(row))
        usual = {pair: is_spaced for (pair, is_spaced), count in reversed(votes.most_common()) if count >= _LEAST_SEEN}
        return cls(
            whole_files=share(lambda row: _is_program(row, language)) > 0.5,
            one_line=one_line,
            comments=share(lambda row: without_comments(row, language).strip() != row.strip()) >= _RARE,
            names_std=language != "cpp" or share(lambda row: "std::" in row) >= _RARE,
            spacing=" ".join(("+" if is_spaced else "-") + pair for pair, is_spaced in sorted(usual.items())),
        )

    def _on_one_line(self, code: str) -> str:
        usual = {entry[1:]: " " * (entry[0] == "+") for entry in self.spacing.split()}
        parts = [code[slice(*span)] for span in c_token_spans(code)[:1]]
        for left, gap, right in _gaps(code):
            space = usual.get(f"{_kind(left)}`{_kind(right)}", " " * bool(gap))
            if left + right in _ONE_OPERATOR or real_tokens(left + right, "c") != [left, right]:
                space = " " * bool(gap)
            parts += ["\n" if left[0] == "#" or right[0] == "#" else space, right]
        return "".join(parts)

    def applied(self, code: str, language: str) -> str:
        """Its tokens stay as they are, but for comments and C++'s `std::`."""
        if self.one_line or not self.comments:
            code = without_comments(code, language)
        if not self.names_std:
            for (start, end), (first, last) in reversed(list(pairwise(c_token_spans(code)))):
                if (code[start:end], code[first:last]) == ("std", "::"):
                    code = code[:start] + code[last:]
        return self._on_one_line(code) if self.one_line else code
