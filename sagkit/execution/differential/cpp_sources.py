"""The C++ program that holds a batch of units and their harness."""

import re
from collections.abc import Sequence

from sagkit.execution.differential.batch_compilation import Compiler, Sources
from sagkit.execution.differential.probes import instrumented
from sagkit.execution.differential.units import Callee, Unit, harness_text

_WRAPPER, _DEFAULT_CAPACITY = "SagkitUnit", 100
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"][^\n>"]*[>"])', re.MULTILINE)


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
    lines = [harness_text("harness.hpp"), *(f"#if __has_include({name})\n#include {name}\n#endif" for name in includes)]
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


COMPILER = Compiler(_cpp, attempts=3)
