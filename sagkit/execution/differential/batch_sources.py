"""Source files for batch compilation: each unit of code gets its own namespace, and each function an address."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sagkit.execution.differential.overflow import with_exact_arithmetic
from sagkit.execution.sandbox.java import entry_point
from sagkit.languages.outline import CLASS, DECLARATION, FUNCTION, IMPORT, NAMESPACE, Part, functions_of, outline, walk
from sagkit.languages.table import LANGUAGES

_WRAPPER, _DEFAULT_CAPACITY = "SagkitUnit", 100
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"][^\n>"]*[>"])', re.MULTILINE)


class Callee(NamedTuple):
    """A `function` of `code`, to be called with its first `arity` parameters."""

    code: str
    function: Part
    arity: int


class Unit(NamedTuple):
    """A piece of code, and its callees by number. It is left `unmodified` once its usual rewriting fails to compile."""

    code: str
    callees: Mapping[int, Callee]
    unmodified: bool = False

    @property
    def name(self) -> str:
        return f"unit_{min(self.callees)}"


class Sources(NamedTuple):
    """Files to compile, and each callee's address. A compiler's message names a unit, or `call_` and a callee."""

    files: dict[str, str]
    addresses: dict[int, str]


def _harness(name: str) -> str:
    return (Path(__file__).with_name("harnesses") / name).read_text("utf-8")


def as_file(code: str, language: str) -> str:
    """Wrap bare Java or C# methods in a class, without changing their line numbers."""
    if language not in ("java", "csharp"):
        return code
    # Mono's compiler has no namespace without braces.
    code, opened = re.subn(r"^(namespace\s+[\w.]+)\s*;", r"\1 {", code, flags=re.MULTILINE)
    parts = outline(code := code + "\n}" * opened, language)
    if {CLASS, NAMESPACE} & {part.kind for part in parts} and FUNCTION not in (part.kind for part in parts):
        return code
    imports = [part.text for part in parts if part.kind == IMPORT]
    start = code.index(imports[-1]) + len(imports[-1]) if imports else 0
    return f"{code[:start]}class {_WRAPPER} {{ {code[start:]}\n}}"


def _capacities(unit: Unit) -> set[str]:
    """Names such as the MAX of `int a[][MAX]`, which only size a parameter and were declared elsewhere."""
    parameters = [parameter for callee in unit.callees.values() for parameter in callee.function.parameters]
    names = set(re.findall(r"\[\s*([A-Z][A-Z_\d]*)\s*]", " ".join(parameter.type for parameter in parameters)))
    others = re.findall(r"\w+", re.sub(r"\[\s*\w+\s*]", "", unit.code))
    return names - (set(others) - {parameter.name for parameter in parameters})


def _has_state(code: str) -> bool:
    """Whether it may have a variable that outlives a call."""
    return any(
        (part.kind == DECLARATION and not re.match(r"(static )?const(expr)?\b|#|typedef|using", part.text))
        or (part.kind == FUNCTION and re.search(r"\bstatic\b", part.text.partition("{")[2]))
        for part in walk(outline(code, "cpp"))
    )


def _cpp_call(number: int, callee: Callee, has_state: bool) -> str:
    function, scopes = callee.function, callee.function.scopes
    owner = "::".join(scope.name for scope in scopes)
    name = f"{owner}{'().' if scopes[-1].is_class else '::'}{function.name}" if scopes else function.name
    types = ", ".join(parameter.type for parameter in function.parameters[: callee.arity])
    return (
        f'#line 1 "call_{number}"\nstatic auto sagkit_{number} = '
        f'::sagkit::add("{number}", {has_state:d}, (void (*)({types})) 0, '
        f"[](auto&... sagkit_given) {{ return {name}(sagkit_given...); }});"
    )


def _cpp(units: Sequence[Unit], is_source: bool) -> Sources:
    """An unmodified unit is compiled alone and in no namespace, so that its functions overload the library's."""
    includes = dict.fromkeys(name for unit in units for name in _INCLUDE.findall(unit.code) if name[0] == "<")
    lines = [_harness("harness.hpp"), *(f"#if __has_include({name})\n#include {name}\n#endif" for name in includes)]
    for unit in units:
        macros = {"main", *re.findall(r"#\s*(?:define|undef)\s+(\w+)", unit.code)}
        lines += [f'#pragma push_macro("{name}")' for name in sorted(macros)]
        lines += ["#define main sagkit_main", "" if unit.unmodified else f"namespace {unit.name} {{"]
        lines += [f"const int {name} = {_DEFAULT_CAPACITY};" for name in sorted(_capacities(unit))]
        lines += [f'#line 1 "{unit.name}"', _INCLUDE.sub("", unit.code), ""]
        has_state = _has_state(unit.code)
        lines += [*(_cpp_call(*pair, has_state) for pair in unit.callees.items()), "" if unit.unmodified else "}"]
        lines += [f'#pragma pop_macro("{name}")' for name in sorted(macros)]
    return Sources({"main.cpp": "\n".join(lines)}, {at: str(at) for unit in units for at in unit.callees})


def _erased(declaration: str) -> str:
    """A Java type as reflection's simple name has it."""
    return re.sub(r"<.*>|\bfinal\b|@\w+|\w+\.(?!\.)|\s", "", declaration).replace("...", "[]")


def _java(units: Sequence[Unit], is_source: bool) -> Sources:
    """A source is rewritten to trap overflow, unless it is to stay unmodified."""
    sources = Sources({"SagkitHarness.java": _harness("SagkitHarness.java")}, {})
    for unit in units:
        code = re.sub(r"^[ \t]*package\s+[\w.]+\s*;", "", unit.code, count=1, flags=re.MULTILINE)
        code = f"package {unit.name}; {' '.join(LANGUAGES['java'].prelude.split())} {code}"
        exact = with_exact_arithmetic(code) if is_source and not unit.unmodified else code
        sources.files[f"{unit.name}/{entry_point(code)[0]}"] = exact
        for number, (_, function, _) in unit.callees.items():
            owner = "$".join(scope.name for scope in function.scopes)
            types = ",".join(_erased(parameter.type) for parameter in function.parameters)
            sources.addresses[number] = f"{unit.name}.{owner}#{function.name}#{types}"
    return sources


def _csharp(units: Sequence[Unit], is_source: bool) -> Sources:
    sources = Sources({"SagkitHarness.cs": _harness("SagkitHarness.cs")}, {})
    for unit in units:
        prelude = " ".join(LANGUAGES["csharp"].prelude.split())
        sources.files[f"{unit.name}.cs"] = f"{prelude} namespace {unit.name} {{ {unit.code}\n}}"
        parts = functions_of(unit.code, "csharp")
        for number, (_, function, arity) in unit.callees.items():
            spaces = [scope.name for scope in function.scopes if not scope.is_class]
            owner = ".".join([unit.name, *spaces, "+".join(scope.name for scope in function.scopes if scope.is_class)])
            place = [part for part in parts if part.full_name == function.full_name].index(function)
            sources.addresses[number] = f"{owner}#{function.name}#{place}#{arity}"
    return sources


SOURCES: Mapping[str, Callable[[Sequence[Unit], bool], Sources]] = {"cpp": _cpp, "java": _java, "csharp": _csharp}
