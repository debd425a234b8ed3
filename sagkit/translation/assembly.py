"""Assembling a file from translated functions and carried declarations. What is left becomes a marked comment."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePath

from sagkit.languages.imports import import_statement
from sagkit.languages.layout import INDENT
from sagkit.languages.outline import CLASS, COMMENT, IMPORT, Part, Scope, outline, walk
from sagkit.languages.table import LANGUAGES
from sagkit.translation.carrying import Carried, python_code
from sagkit.translation.commenting import commented, noted
from sagkit.translation.declarations import FIELD
from sagkit.translation.imports import exported_names
from sagkit.translation.source_file import FileWork

_COMMENT_SIGNS = re.compile(r"^\s*(?:/\*+!?|\*+(?!/)|//+!?|#+) ?|\s*\*+/\s*$", re.MULTILINE)
_FROM_IMPORT, _LIBRARY_NAME = re.compile(r"from (\w+) import ([\w, ]+)"), re.compile(r"(?:std::|Math\.)(\w+)")
_METHOD = re.compile(r"^def \w+\(\s*(?:self|cls)\b|^@staticmethod", re.MULTILINE)


@lru_cache(maxsize=2**12)
def _leading_imports(code: str, language: str) -> tuple[tuple[str, ...], str]:
    """The imports that start a function's translation, and the rest of it."""
    imports = []
    for part in outline(code, language):
        if part.kind == IMPORT and code.startswith(f"{part.text}\n"):
            imports.append(part.text)
            code = code.removeprefix(part.text).lstrip("\n")
    return tuple(imports), code


def _without_own_names(line: str, part: Part, work: FileWork) -> str:
    """A model sees one function, and so takes the user's own `gcd` or `log` for the library's, and imports that."""
    if not (found := _FROM_IMPORT.fullmatch(line)):
        return line
    own = {other.name for other in work.functions if not any(scope.is_class for scope in other.scopes)}
    own.update(*(exported_names(text) for _, text in work.modules))
    own -= set(_LIBRARY_NAME.findall(part.text))
    names = [name for name in map(str.strip, found[2].split(",")) if name not in own]
    return import_statement(found[1], names) if names else ""


def _initialiser(fields: Sequence[Carried]) -> str:
    """A Python `__init__` that takes any of the fields, in order, as C++'s braces do."""
    parameters, lines = ["self"], []
    for field in fields:
        name, value = field.declaration.name, python_code(field.value)
        is_mutable = isinstance(field.value, list | dict | set)
        parameters.append(f"{name}={None if is_mutable else value}")
        lines.append(f"{INDENT}self.{name} = {f'{value} if {name} is None else ' * is_mutable}{name}")
    return "\n".join([f"def __init__({', '.join(parameters)}):", *lines])


class _Writer:
    def __init__(self, work: FileWork, codes: Mapping[Part, str], notes: Mapping[Part, str]) -> None:
        self._work, self._language, self._notes = work, work.target, notes
        self.imports = dict.fromkeys(LANGUAGES[work.target].prelude.splitlines())
        self._codes: dict[Part, str] = {}
        for part, code in codes.items():
            imports, self._codes[part] = _leading_imports(code, work.target)
            self.imports |= dict.fromkeys(filter(None, (_without_own_names(line, part, work) for line in imports)))
        self._attributes = {name for code in codes.values() for name in re.findall(r"\.(\w+)", code)}
        classes = {(*part.scopes, Scope(part.name, True)) for part in walk(work.parts) if part.kind == CLASS}
        # C++ may define a method outside its class. Python's are those that take `self`.
        self._methods: dict[tuple[Scope, ...], dict[Part, str]] = defaultdict(dict)
        for part, code in self._codes.items():
            if part.scopes in classes and (work.target != "python" or _METHOD.search(code)):
                self._methods[part.scopes][part] = code

    def enclosed(self, name: str, blocks: Sequence[str]) -> str:
        body = textwrap.indent("\n\n".join(blocks), INDENT)
        if self._language == "python":
            return f"class {name}:\n{body}"
        return f"struct {name} {{\n{body}\n}};" if self._language == "cpp" else f"class {name} {{\n{body}\n}}"

    def _python_class(self, part: Part) -> Iterator[str]:
        """A class keeps its fields and methods. Its other members go before it, where a bare name finds them."""
        methods = self._methods[*part.scopes, Scope(part.name, True)]
        items = [item for member in part.members for item in self._work.carried.get(member, ())]
        fields = [item for item in items if item.declaration.kind == FIELD]
        shared = [item.declaration.name for item in items if item not in fields]
        body = [f"{name} = {name}" for name in shared if name in self._attributes]
        if any(method.name == part.name or "def __init__" in code for method, code in methods.items()):
            body += [item.code for item in fields if not isinstance(item.value, list | dict | set)]
        elif fields:
            body.append(_initialiser(fields))
        above = {member: comment for comment, member in self._with_comments(part.members)}
        yield from self.blocks([member for member in part.members if member.kind != COMMENT], above)
        body += [f"{above.get(method, '')}\n{code}".lstrip("\n") for method, code in methods.items()]
        yield from [self.enclosed(part.name, body)] * bool(body)

    def _with_comments(self, parts: Sequence[Part]) -> Iterator[tuple[str, Part]]:
        """Each part with the comments above it. Those at the end come with an empty part."""
        above: list[str] = []
        for part in [*parts, Part("", "", 0)]:
            if part.kind == COMMENT:
                above.append(part.text)
            else:
                text, above = _COMMENT_SIGNS.sub("", "\n".join(above)).strip("\n"), []
                yield text and commented(text, self._language), part

    def _own_blocks(self, part: Part) -> Iterator[str]:
        if part in self._notes:
            yield self._notes[part]
        if items := self._work.carried.get(part):
            yield "\n".join(item.code for item in items if self._language != "python" or item.declaration.kind != FIELD)
        elif part.kind == CLASS and part.name.isidentifier() and self._language == "python":
            yield from self._python_class(part)
        elif part.kind == CLASS and part.name.isidentifier():
            methods, members = self._methods[*part.scopes, Scope(part.name, True)], set(part.members)
            outside = (code for method, code in methods.items() if method not in members)
            yield self.enclosed(part.name, [*self.blocks(part.members), *outside])
        elif part in self._codes:
            is_in_place = self._language != "python" and part in self._work.class_members
            yield from [self._codes[part]] * (is_in_place or part not in self._methods[part.scopes])
        elif part.members:
            yield from self.blocks(part.members)

    def blocks(self, parts: Sequence[Part], comments: Mapping[Part, str] | None = None) -> Iterator[str]:
        """A comment stays with what follows it."""
        for comment, part in self._with_comments(parts):
            blocks = list(filter(None, self._own_blocks(part)))
            comment = comment or (comments.get(part, "") if comments and blocks else "")
            yield from filter(None, ["\n".join(filter(None, [comment, *blocks[:1]])), *blocks[1:]])


def assembled(work: FileWork, codes: Mapping[Part, str], left: Mapping[Part, tuple[str, str]]) -> str:
    """A file with these `codes` for functions. A part that is `left` has a note, and a text to comment out."""
    writer = _Writer(work, codes, {part: noted(note, text, work.target) for part, (note, text) in left.items()})
    blocks = list(writer.blocks(work.parts))
    loose = (part for part in (*codes, *work.carried) if not any(scope.is_class for scope in part.scopes))
    if work.target in ("java", "csharp") and any(loose):
        stem = "".join(re.findall(r"[A-Za-z]+\d*", PurePath(work.file.path).stem.title()))
        blocks = [writer.enclosed(f"{stem}Functions", blocks)]
    gap = "\n\n\n" if work.target == "python" else "\n\n"
    return gap.join(filter(None, ["\n".join(writer.imports), *blocks])) + "\n"
