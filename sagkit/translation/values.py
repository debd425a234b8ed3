"""Comparing the values of a source's constants and enums with those that its translation gives them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.values import folded
from sagkit.languages.outline import outline
from sagkit.translation.carrying import enum_values, initial_value
from sagkit.translation.declarations import CONSTANT, ENUM, FIELD, STATEMENT, VARIABLE, Declaration, declarations_of
from sagkit.translation.matching import owner_of
from sagkit.translation.source_file import FileWork

_FLOAT_PRECISION = 1e-7


class _Value(NamedTuple):
    """`owner` is the folded name of its class or its enum. `value` is None unless it is certain."""

    declaration: Declaration
    owner: str
    name: str
    value: Any


def _values(declarations: Sequence[Declaration], language: str, text: str) -> Iterator[_Value]:
    """A Java enum's members have no values. Nor has a variable that is changed as its file loads."""
    statements = "\n".join(own.part.text for own in declarations if own.kind == STATEMENT)
    changed = set(re.findall(r"(\w+)\s*(?:\[.*]\s*\S?=(?!=)|\.\w+\(|[-+*/|]?=(?!=))", statements))
    known, seen, last = dict[str, Any](), set[str](), dict[str, Any]()
    for own in declarations:
        owner, values = owner_of(own.part), dict.fromkeys(dict(own.members) or [own.name])
        with suppress(ValueError, LookupError, TypeError):
            if own.kind == ENUM and language != "java":
                owner, values = folded(own.name), {**enum_values(own, language, known)}
            elif re.fullmatch(r"(enum\.)?auto\(\)", own.value) and language == "python":
                before, is_flag = last.get(owner, 0), re.search(rf"class {own.part.scopes[-1].name}\(.*Flag", text)
                values[own.name] = 2 ** int(before).bit_length() if is_flag else before + 1
            elif own.kind in (CONSTANT, VARIABLE, FIELD) and own.value and own.name not in changed:
                values[own.name] = initial_value(own, language, known)
        for name, value in values.items():
            known[name] = last[owner] = value
            if value is None or name in seen or (own.kind not in (CONSTANT, ENUM) and language != "python"):
                del known[name]
            seen.add(name)
            yield _Value(own, owner, name, value)


def _is_same(ours: Any, theirs: Any, tolerance: float) -> bool:
    """A character may have become its code, and a list of characters a text."""
    if isinstance(ours, list | str) and isinstance(theirs, list | str) and list in (type(ours), type(theirs)):
        return len(ours) == len(theirs) and all(map(_is_same, ours, theirs, [tolerance] * len(ours)))
    ours, theirs = (ord(own) if isinstance(own, str) and len(own) == 1 else own for own in (ours, theirs))
    if {type(ours), type(theirs)} in ({float}, {float, int}) and max(abs(ours), abs(theirs)) < 1e300:
        return math.isclose(ours, theirs, rel_tol=tolerance)
    return bool(ours == theirs)


def changed_values(work: FileWork, text: str) -> Iterator[tuple[Declaration, str]]:
    """Each constant, variable or enum that surely has another value in the translation `text`, with those values."""
    given, sources = defaultdict(list), defaultdict(list)
    for other in _values(declarations_of(text, outline(text, work.target), work.target), work.target, text):
        given[folded(other.name)].append(other)
    for own in _values(work.declarations, work.source, work.file.text):
        sources[own.owner, own.name].append(own)  # Each branch of an `#if` may declare it.
    faults, owners = defaultdict(list), {owner for owner, _ in sources} - {""}
    for (owner, name), declared in sources.items():
        others = [other for other in given[folded(name)] if other.owner == owner]
        others = others or [other for other in given[folded(name)] if other.owner not in owners]
        others = [other for other in others if other.name == name] or others
        first, values = declared[0].declaration, [own.value for own in (*declared, *others)]
        is_single = any("float" in own.declaration.type.lower() for own in (*declared, *others))
        same = (_is_same(own.value, other.value, _FLOAT_PRECISION * is_single) for own in declared for other in others)
        if others and first.kind != FIELD and None not in values and not any(same):
            faults[first].append(f"{name} is {values[0]!r:.60} but became {values[-1]!r:.60}")
    yield from ((declaration, "; ".join(found[:5])) for declaration, found in faults.items())
