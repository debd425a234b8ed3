"""The formatting of a model's training sources, such as one line and no comments, and reformatting code to match."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Self

from sagkit.core.records import Record
from sagkit.languages.comments import without_comments
from sagkit.languages.outline import functions_of
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import token_texts, tokenize

_SAMPLE_SIZE, _MIN_COUNT, _RARE_SHARE = 400, 3, 0.1
_CONTROL_KEYWORDS = {"if", "for", "while", "switch", "catch", "return", "else", "do"}
# The lexer has these as two tokens, and a space would make them mean something else.
_ONE_OPERATOR = {">>", ">>=", "..", ".*", "->*", "<=>", "??=", "##"}


def _token_class(token: str) -> str:
    if token in _CONTROL_KEYWORDS:
        return "if"
    return '""' if re.search("[\"']", token) else "a" if re.search(r"\w", token) else token


def _gaps(code: str, language: str) -> Iterator[tuple[str, str, str]]:
    """Each token, the white space after it, and the next token."""
    for left, right in pairwise(tokenize(code, language)):
        yield code[left.start : left.end], code[left.end : right.start], code[right.start : right.end]


def _is_program(code: str, language: str) -> bool:
    functions = [part.name.lower() for part in functions_of(code, language)]
    return "main" in functions or (language == "python" and bool(re.search(r"\binput\(|\bstdin\b", code)))


class SourceForm(Record):
    """How the training sources were formatted.

    `spacing` lists pairs of token classes. A pair starts with + if a space usually separates the two, and else with -.
    """

    whole_files: bool = False
    one_line: bool = False
    comments: bool = False
    names_std: bool = True
    spacing: str = ""

    @classmethod
    def of(cls, sources: Sequence[str], language: str) -> Self:
        """Infer the formatting from a sample of evenly spaced `sources`."""
        rows, votes = sources[:: max(len(sources) // _SAMPLE_SIZE, 1)], Counter[tuple[str, bool]]()

        def share(has: Callable[[str], bool]) -> float:
            return sum(map(has, rows)) / len(rows)

        one_line = LANGUAGES[language].lexer == "c" and share(lambda row: "\n" in row.strip()) < _RARE_SHARE
        for row in rows if one_line else ():
            votes.update(
                (f"{_token_class(left)}`{_token_class(right)}", bool(gap)) for left, gap, right in _gaps(row, language)
            )
        usual = {pair: is_spaced for (pair, is_spaced), count in reversed(votes.most_common()) if count >= _MIN_COUNT}
        return cls(
            whole_files=share(lambda row: _is_program(row, language)) > 0.5,
            one_line=one_line,
            comments=share(lambda row: without_comments(row, language).strip() != row.strip()) >= _RARE_SHARE,
            names_std=language != "cpp" or share(lambda row: "std::" in row) >= _RARE_SHARE,
            spacing=" ".join(("+" if is_spaced else "-") + pair for pair, is_spaced in sorted(usual.items())),
        )

    def _on_one_line(self, code: str, language: str) -> str:
        usual = {entry[1:]: " " * (entry[0] == "+") for entry in self.spacing.split()}
        parts = [code[token.start : token.end] for token in tokenize(code, language)[:1]]
        for left, gap, right in _gaps(code, language):
            space = usual.get(f"{_token_class(left)}`{_token_class(right)}", " " * bool(gap))
            if left + right in _ONE_OPERATOR or token_texts(left + right, language) != [left, right]:
                space = " " * bool(gap)
            parts += ["\n" if left[0] == "#" or right[0] == "#" else space, right]
        return "".join(parts)

    def applied(self, code: str, language: str) -> str:
        """Reformat `code`. Its tokens do not change, except that comments and C++'s `std::` may be removed."""
        if self.one_line or not self.comments:
            code = without_comments(code, language)
        if not self.names_std:
            for left, right in reversed(list(pairwise(tokenize(code, language)))):
                if (left.text, right.text) == ("std", "::"):
                    code = code[: left.start] + code[right.end :]
        return self._on_one_line(code, language) if self.one_line else code
