"""A source file as it is translated: what it defines, what its functions do, and a translator's draft of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.recording import Behaviour
from sagkit.languages.outline import CLASS, FUNCTION, Part, callees, outline, walk
from sagkit.translation.carrying import Carried, carried
from sagkit.translation.declarations import Declaration, declarations_of
from sagkit.translation.discovery import SourceFile
from sagkit.translation.results import Answer


@dataclass(eq=False)
class FileWork:
    """`needs` are the outputs that this one may import, and `cycle` those of them that need it in turn.

    All files share `texts`, which has each output's best text so far. Those of a cycle are first drafted by `turn`.
    """

    file: SourceFile
    source: str
    target: str
    needs: tuple[str, ...] = ()
    cycle: frozenset[str] = frozenset()
    turn: int = 0
    texts: dict[str, str] = field(default_factory=dict)
    # What each function does on the inputs that choose among candidates.
    behaviours: dict[Part, Behaviour] = field(default_factory=dict)

    @cached_property
    def parts(self) -> list[Part]:
        return outline(self.file.text, self.source)

    @cached_property
    def functions(self) -> list[Part]:
        return [part for part in walk(self.parts) if part.kind == FUNCTION]

    @cached_property
    def class_members(self) -> set[Part]:
        return {member for part in walk(self.parts) if part.kind == CLASS for member in part.members}

    @cached_property
    def declarations(self) -> list[Declaration]:
        return declarations_of(self.file.text, self.parts, self.source)

    @cached_property
    def carried(self) -> dict[Part, list[Carried]]:
        return carried(self.declarations, self.source, self.target)

    @cached_property
    def helpers(self) -> dict[Part, list[Part]]:
        return {part: callees(part, self.functions) for part in self.functions}

    @property
    def modules(self) -> tuple[tuple[str, str], ...]:
        """The path and the text of each file that it needs, if that has a text yet."""
        return tuple((path, self.texts[path]) for path in self.needs if path in self.texts)

    @property
    def context(self) -> Context:
        """That of the translation."""
        return Context(path=self.file.output, modules=self.modules)


class Draft(NamedTuple):
    """A translator's text for a file, and what it knows of each part of the source."""

    text: str
    answers: Mapping[Part, Answer] = {}  # For functions that were translated one at a time.
    names: Mapping[Part, str] = {}  # What the text calls a function, if the translator knows.
    faults: Mapping[Part, str] = {}  # Why an answer could not be put in the text.
    left: Mapping[Part, str] = {}  # Why a part was not translated.
    candidates: Mapping[Part, int] = {}  # How many were tried, for functions with no answer of their own.
    is_program: bool = False  # Its only answer is a whole program, which has no functions to look for.
    keys: tuple[str, ...] = ()  # Those of its answers in the output folder's cache.
    is_settled: bool = True  # False if a request failed, which may succeed next time.
