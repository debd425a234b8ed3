"""C++'s one-definition rule in a slice: each prototype has one definition, and stays only if it is needed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from sagkit.data.extraction.cpp_definitions import is_conditional, is_forward_declaration, is_prototype
from sagkit.data.extraction.definitions import CLASH, UNDEFINED, Definition, LeftOutError, Module
from sagkit.languages.outline import CLASS, FUNCTION


def qualified_name(own: Definition) -> tuple[str, str]:
    """A member's class and its name. A friend belongs to no class."""
    owner = next((outer.name for outer in own.ancestors if outer.kind == CLASS), "")
    return "" if re.search(r"\bfriend\b", own.text.partition("(")[0]) else own.owner or owner, own.name


def _check_distinct(namesakes: Sequence[Definition]) -> None:
    headings = [
        (own.full_name, *re.findall(r"\w+|\S", own.signature))
        for own in namesakes
        if own.name and (own.kind == FUNCTION or re.match(r"[^#(]*=", own.text))
        if not any(map(is_conditional, own.ancestors))
    ]
    if len(set(headings)) < len(headings):
        raise LeftOutError(CLASH)


def without_spare_declarations(
    chosen: Collection[Definition], modules: Sequence[Module], uses: Callable[[Definition], Collection[Definition]]
) -> list[Definition]:
    """Drop each prototype and forward declaration that no code needs before the definition. `modules` are in order."""

    def place(own: Definition) -> tuple[int, int]:
        return modules.index(own.module), own.offset

    declarations = sorted((own for own in chosen if is_prototype(own) or is_forward_declaration(own)), key=place)
    defined, spare, seen = defaultdict(list), set[Definition](), set[tuple[str, str]]()
    for own in (own for own in chosen if own not in declarations):
        defined[qualified_name(own)].append(own)
    for namesakes in defined.values():
        _check_distinct(namesakes)
    for own in declarations:
        (owner, name), bodies = qualified_name(own), defined.get(qualified_name(own), [])
        forbids_copies = name in (owner, "operator=") and f"{owner}&" in own.text.replace(" &", "&").partition("(")[2]
        if is_prototype(own) and not (bodies or forbids_copies):
            raise LeftOutError(UNDEFINED)
        if any(outer.kind == CLASS for outer in own.ancestors) or "=" in own.text:
            continue
        users = [user for user in chosen if user is not own and own in uses(user)]
        is_late = bodies and all(place(user) >= max(map(place, bodies)) for user in users)
        if (own.full_name, own.text) in seen or (is_late and not any(body.owner for body in bodies)):
            spare.add(own)
        elif not any(map(is_conditional, own.ancestors)):
            seen.add((own.full_name, own.text))
    return [own for own in chosen if own not in spare]
