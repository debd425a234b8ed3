"""Program slicing: a function with the definitions that it reaches, written as one file."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sagkit.data.extraction.definitions import TOO_LONG, Definition, LeftOutError, Module
from sagkit.data.extraction.linker import Linker
from sagkit.languages.outline import CLASS, FUNCTION, NAMESPACE

_MAX_CHARACTERS_PER_LINE = 120


class Slice(NamedTuple):
    """A program, and the files that its code came from."""

    code: str
    modules: list[Module]


def _reached(linker: Linker, function: Definition, max_lines: int) -> dict[Definition, None]:
    """A class brings its essential members, and those whose names any reached code uses on an object."""
    chosen, classes, members = dict[Definition, None](), list[Definition](), set[str]()
    pending, lines = [function], 0
    for definition in pending:
        if definition in chosen:
            continue
        chosen[definition] = None
        lines += definition.text.count("\n") + 1
        needs = linker.needs(definition)
        if needs.fault or lines > max_lines:
            raise LeftOutError(needs.fault or TOO_LONG)
        pending += needs.definitions
        for name in sorted(needs.members - members):
            pending += [member for own in classes for member in own.by_name.get(name, ())]
        members |= needs.members
        if definition.kind == CLASS:
            classes.append(definition)
            pending += [own for own in definition.members if own.is_essential or not members.isdisjoint(own.names)]
    return chosen


class _Writer:
    def __init__(self, chosen: Collection[Definition], documented: Definition | None, is_python: bool) -> None:
        self._chosen, self._documented, self._is_python = set(chosen), documented, is_python
        self.shown = self._chosen | {outer for own in chosen for outer in own.ancestors}

    def joined(self, pieces: Iterable[tuple[Definition, str]], gap: str = "\n\n") -> str:
        """Declarations of one line stay together, and a blank line sets anything else apart."""
        text, was_short, section, namespace = "", False, "", ""
        for definition, piece in pieces:
            if definition.text == namespace:  # It carries on the one before.
                text, piece = text.rpartition("\n")[0], piece.removeprefix(f"{namespace}\n")
            namespace = definition.text * (definition.kind == NAMESPACE and definition.closing.endswith("}"))
            is_short = "\n" not in piece and definition.kind != FUNCTION
            label = f"{definition.section}\n" if definition.section != section else ""
            text += ("\n" if is_short and was_short else gap) * bool(text) + label + piece
            was_short, section = is_short, definition.section
        return text

    def text(self, definition: Definition) -> str:
        if definition is self._documented:
            return definition.documented_text or definition.text
        heading = definition.text if definition in self._chosen else definition.scope_text or definition.text
        body = self.joined((own, self.text(own)) for own in definition.members if own in self.shown)
        if self._is_python and definition.kind == CLASS and not body:
            return f"{heading} ..."
        return "\n".join(filter(None, [heading, body, definition.closing]))


def slice_of(linker: Linker, function: Definition, max_lines: int, *, with_docstring: bool) -> Slice:
    """Raises `LeftOutError` if the function cannot stand alone. Other definitions never keep their docstrings."""
    reached = _reached(linker, function, max_lines)
    modules, chosen = linker.in_order(function, reached), linker.checked(function, reached)
    is_python = linker.language == "python"
    writer, gap = _Writer(chosen, function if with_docstring else None, is_python), "\n" * (2 + is_python)
    tops = [own for module in modules for own in module.definitions if own in writer.shown]
    body = writer.joined(((own, linker.adapted(writer.text(own), own, function)) for own in tops), gap)
    imports = linker.import_lines({line for own in chosen for line in linker.needs(own).imports})
    code = gap.join(filter(None, ["\n".join(imports), body])) + "\n"
    if code.count("\n") > max_lines or len(code) > max_lines * _MAX_CHARACTERS_PER_LINE:
        raise LeftOutError(TOO_LONG)
    return Slice(code, modules)
