"""Reflection for C++: code that is added to each class and enum, and tells the harness how to build and to write it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from sagkit.execution.differential.calls.cpp.declarations import (
    CLASSES,
    Declaration,
    declarations,
    is_function,
    text_of,
)
from sagkit.languages.outline import Declared, heading_of, innermost, source_tree


class Edit(NamedTuple):
    """The `text` that goes at a byte of a file, in place of `size` bytes."""

    offset: int
    text: str
    size: int = 0


class Method(NamedTuple):
    types: list[str]
    is_static: bool


class Reflection(NamedTuple):
    """The edits to a file, and what a call needs to know about methods that are defined in another."""

    edits: Sequence[Edit]
    classes: frozenset[str]
    methods: Mapping[tuple[str, str], Sequence[Method]]  # By their class and their name.


class _Field(NamedTuple):
    name: str
    is_pointer: bool
    member: Declaration


def bare(name: str) -> str:
    """A class's name, without its scope or its template's arguments."""
    return name.partition("<")[0].rpartition("::")[2].strip()


def _fields(members: Sequence[Declaration]) -> Iterator[_Field]:
    for member in members:
        if member.node.type == "field_declaration" and not (member.has("static") or member.node.has_error):
            for declarator in member.node.children_by_field_name("declarator"):
                if not is_function(declarator) and (name := text_of(innermost(declarator))).isidentifier():
                    yield _Field(name, declarator.type == "pointer_declarator", member)


def _methods(members: Sequence[Declaration]) -> Iterator[tuple[str, tuple[Declared, ...], Declaration]]:
    for member in members:
        declarator = member.node.child_by_field_name("declarator")
        if (
            declarator
            and is_function(declarator)
            and not declarator.has_error
            and member.node.type != "type_definition"
        ):
            names, parameters = heading_of(member.node)
            yield names[-1], parameters, member


def _constructor(parameters: Sequence[Declared]) -> str:
    names = json.dumps([parameter.name or f"p{at}" for at, parameter in enumerate(parameters)])
    return f"::sagkit::Constructor<{json.dumps(names)}, void({', '.join(own.type for own in parameters)})>, "


def _declared_constructors(name: str, members: Sequence[Declaration]) -> list[str]:
    """The best first. Pointers to other types come last, because the lengths that go with them are not generated."""
    ranks = {}
    for own, parameters, member in _methods(members):
        is_copy = len(parameters) == 1 and re.fullmatch(rf"(const )?{name}(<.*>)? ?(const ?)?&&?", parameters[0].type)
        if own == name and not (
            is_copy or member.templates or any(re.search(r"\.\.\.|\bauto\b", each.type) for each in parameters)
        ):
            for given in (parameters, [parameter for parameter in parameters if not parameter.is_optional]):
                has_pointer = any(re.search(r"[*[]", each.type) and name not in each.type for each in given)
                rank = (
                    member.access == "public",
                    bool(given),
                    not has_pointer,
                    -len(given) if has_pointer else len(given),
                )
                ranks[member.guarded(_constructor(given))] = rank
    has_public = any(rank[0] for rank in ranks.values())
    return [code for code in sorted(ranks, key=ranks.__getitem__, reverse=True) if ranks[code][0] or not has_public]


def _aggregate_constructors(own: Declaration, members: Sequence[Declaration]) -> list[str]:
    """A struct of plain data is built from its fields. A linked one ends where its pointers are left out."""
    fields = list(_fields(members))
    has_defaults = any(field.member.node.child_by_field_name("default_value") for field in fields)
    is_data = own.node.type == "struct_specifier" and not (has_defaults and any(_methods(members)))
    if not is_data or any(field.member.access != "public" or field.member.conditions for field in fields):
        return []
    count = max((at for at, field in enumerate(fields, 1) if not field.is_pointer), default=0)
    parameters = [Declared(field.name, f"decltype({field.name})", False) for field in fields]
    return [_constructor(parameters[:size]) for size in dict.fromkeys((len(fields), count)) if size]


def _class_edits(own: Declaration, members: Sequence[Declaration]) -> Iterator[Edit]:
    name, node, body = bare(own.name), own.node, own.node.child_by_field_name("body")
    if not node.child_by_field_name("name"):  # Only a struct with a tag may have static members.
        yield Edit(body.start_byte, f" {name} ")
    # A method's call is written in a derived class, where the names in its heading have their meanings.
    yield from (Edit(child.start_byte, "", len("final")) for child in node.children if child.text == b"final")
    clauses = [child for child in node.children if child.type == "base_class_clause"]
    bases = [
        child for clause in clauses for child in clause.named_children if "type" in child.type or "::" in text_of(child)
    ]
    visits = [
        f"::sagkit::visit_base<{text_of(base)}>(sagkit_visit, sagkit_self);"
        for base in bases
        if b"..." not in clauses[0].text
    ]
    visits += [
        field.member.guarded(f'::sagkit::visit_field(sagkit_visit, "{field.name}", sagkit_self.{field.name});')
        for field in _fields(members)
    ]
    unread = (
        member.node for member in members if member.node.type in ("ERROR", "union_specifier", "field_declaration")
    )
    if any(child.type == "union_specifier" or (child.has_error and b"(" not in child.text) for child in unread):
        visits.append('::sagkit::visit_field(sagkit_visit, "rest", ::sagkit::Tag<>());')
    has_constructor = any(method == name for method, _, _ in _methods(members))
    made = _declared_constructors(name, members) if has_constructor or bases else _aggregate_constructors(own, members)
    made += [] if has_constructor else [_constructor([])]
    yield Edit(
        body.end_byte - 1,
        f' public: using sagkit_class = struct {name}; static constexpr auto sagkit_name() {{ return "{name}"; }} '
        f"using sagkit_constructors = ::sagkit::Tag<{''.join(made)}void>; "
        f"static void sagkit_fields(const auto& sagkit_self, ::sagkit::Visit sagkit_visit) {{ {' '.join(visits)} }} ",
    )


def _enum_edit(own: Declaration) -> Iterator[Edit]:
    name, items = own.name, own.node.child_by_field_name("body").named_children
    constants = [text_of(item.child_by_field_name("name")) for item in items if item.type == "enumerator"]
    if constants and name.isidentifier() and not own.node.has_error:
        listed = "".join(f'{{"{constant}", ::sagkit::Number({name}::{constant})}}, ' for constant in constants)
        code = (
            f"::sagkit::Enum sagkit_enum(::sagkit::Tag<{name}>) {{ static constexpr ::sagkit::Constant sagkit_all[] = "
            f'{{{listed}}}; return {{"{name}", sagkit_all, {len(constants)}}}; }}'
        )
        yield Edit(own.end, f" friend {code}" if own.classes else f' extern "C++" {{ inline {code} }}')


@lru_cache(maxsize=1024)
def reflection_of(code: str) -> Reflection:
    found, members = declarations(source_tree(code, "cpp"), code.encode()), defaultdict(list)
    for own in found:
        members[own.classes[-1].node.start_byte if own.classes else -1].append(own)
    edits, classes, methods = list[Edit](), set[str](), defaultdict(list)
    for own in found:
        body = own.node.child_by_field_name("body")
        if body and own.node.type == "enum_specifier":
            edits += _enum_edit(own)
        elif body and own.node.type in CLASSES and (name := bare(own.name)).isidentifier():
            inside = members[own.node.start_byte]
            is_misread = body.has_error and body.text.count(b"{") != body.text.count(b"}")
            edits += [] if is_misread else _class_edits(own, inside)
            classes.add(name)
            for method, given, member in _methods(inside):
                methods[name, method].append(Method([each.type for each in given], member.has("static")))
    return Reflection(edits, frozenset(classes), methods)
