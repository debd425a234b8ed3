"""Assembling a translated file from its functions, with a marked comment for each part that is not translated."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from sagkit.languages.layout import INDENT
from sagkit.languages.outline import CLASS, COMMENT, FUNCTION, IMPORT, NAMESPACE, UNPARSED, Part, outline, walk
from sagkit.languages.table import LANGUAGES

MARK = "sagkit:"
_REASONS = {IMPORT: "an import", CLASS: "the heading of a class", NAMESPACE: "a heading", UNPARSED: "it does not parse"}
_COMMENT_SIGNS = re.compile(r"^\s*(?:/\*+!?|\*+(?!/)|//+!?|#+) ?|\s*\*+/\s*$", re.MULTILINE)


class Filling(NamedTuple):
    """What replaces a source function: a `note` and its `code`. Code that is not `live` is commented out."""

    note: str
    code: str
    live: bool = True


def reason_left(part: Part) -> str:
    """Why a part other than a function is not translated."""
    return _REASONS.get(part.kind, "a declaration or a statement")


def commented(text: str, language: str) -> str:
    """Comment out `text`, so that nothing in it can end the comment early or extend it."""
    sign = "#" if LANGUAGES[language].lexer == "python" else "//"
    # Java reads \u000a as a line break even here, and C++ joins a line that ends in a backslash to the next.
    text = re.sub(r"\\(?=u)", r"\\ ", text) if language == "java" else text.replace("\0", " ")
    lines = (f"{sign} {line}".rstrip() for line in text.splitlines() or [""])
    return "\n".join(f"{line} {sign}" if line.endswith("\\") and language == "cpp" else line for line in lines)


class _Writer:
    def __init__(self, language: str, fillings: Mapping[Part, Filling], is_bare: bool) -> None:
        self._language, self._fillings, self._is_bare = language, fillings, is_bare
        self.imports = dict.fromkeys(LANGUAGES[language].prelude.splitlines())

    def _note(self, note: str, text: str = "") -> list[str]:
        return [] if self._is_bare else [commented(f"{MARK} {note}" + f"\n{text}" * bool(text), self._language)]

    def _function(self, filling: Filling) -> list[str]:
        if not filling.live:
            return self._note(filling.note, filling.code)
        code = filling.code
        for part in outline(code, self._language):
            if part.kind == IMPORT and code.startswith(part.text) and code[len(part.text) :][:1] == "\n":
                self.imports[part.text], code = None, code.removeprefix(part.text).lstrip("\n")
        return [*self._note(filling.note), code]

    def enclosed(self, name: str, blocks: Sequence[str]) -> str:
        body = textwrap.indent("\n\n".join(blocks), INDENT)
        if self._language == "python":
            return f"class {name}:\n{body}"
        return f"struct {name} {{\n{body}\n}};" if self._language == "cpp" else f"class {name} {{\n{body}\n}}"

    def _is_kept(self, part: Part) -> bool:
        """In Python, a class stays one only if a translation takes `self`."""
        codes = [filling.code for filling in map(self._fillings.get, part.members) if filling and filling.live]
        has_self = any(re.search(r"\bdef \w+\(\s*self\b", code) for code in codes)
        return part.kind == CLASS and part.name.isidentifier() and (has_self or self._language != "python")

    def blocks(self, parts: Sequence[Part]) -> Iterator[str]:
        """A comment stays with what follows it."""
        above: list[str] = []
        for kind, group in groupby(parts, key=lambda part: FUNCTION if part in self._fillings else part.kind):
            same = list(group)
            if kind == COMMENT:
                text = _COMMENT_SIGNS.sub("", "\n".join(part.text for part in same)).strip("\n")
                above = [] if self._is_bare else [commented(text, self._language)]
                continue
            if kind not in (FUNCTION, CLASS, NAMESPACE):  # A run of imports or declarations gets one note.
                same = [same[0]._replace(text="\n".join(part.text for part in same))]
            for part in same:
                filling, inner = self._fillings.get(part), list(self.blocks(part.members))
                reason = f"not translated: {reason_left(part)}"
                lines = self._function(filling) if filling else self._note(reason, part.text)
                if self._is_kept(part):
                    lines, inner = [*lines, self.enclosed(part.name, inner)], []
                yield from filter(None, ["\n".join([*above, *lines]), *inner])
                above = []
        yield from above


def assembled(parts: Sequence[Part], fillings: Mapping[Part, Filling], language: str, *, is_bare: bool = False) -> str:
    """The translated file's text. With `is_bare`, it has only the functions that have fillings, and no comments."""
    writer = _Writer(language, fillings, is_bare)
    blocks = list(writer.blocks(parts))
    is_loose = any(part.kind == FUNCTION and not any(scope.is_class for scope in part.scopes) for part in walk(parts))
    if language in ("java", "csharp") and is_loose:
        blocks = [writer.enclosed("Functions", blocks)]
    gap = "\n\n\n" if language == "python" else "\n\n"
    return gap.join(filter(None, ["\n".join(writer.imports), *blocks])) + "\n"
