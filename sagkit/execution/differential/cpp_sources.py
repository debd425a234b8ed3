"""The C++ program that holds a batch of units and their harness."""

import re
from collections.abc import Sequence
from pathlib import Path

from sagkit.execution.differential.batch_compilation import Compiler, Sources
from sagkit.execution.differential.probes import instrumented
from sagkit.execution.differential.units import Callee, Unit
from sagkit.languages.outline import DECLARATION, outline
from sagkit.languages.table import LANGUAGES

_DEFAULT_CAPACITY = 100
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"][^\n>"]*[>"])', re.MULTILINE)
_HARNESS = {path.name: path for path in Path(__file__).with_name("harnesses").glob("sagkit_*pp")}


def _capacities(unit: Unit) -> set[str]:
    """Names such as the MAX of `int a[][MAX]`, which only size a parameter and were declared elsewhere."""
    parameters = [parameter for callee in unit.callees.values() for parameter in callee.function.parameters]
    names = set(re.findall(r"\[\s*([A-Z][A-Z_\d]*)\s*]", " ".join(parameter.type for parameter in parameters)))
    others = re.findall(r"\w+", re.sub(r"\[\s*\w+\s*]", "", unit.code))
    return names - (set(others) - {parameter.name for parameter in parameters})


def _cpp_call(number: int, callee: Callee, unit: int) -> str:
    function, scopes = callee.function, callee.function.scopes
    owner = "::".join(scope.name for scope in scopes)
    name = f"{owner}{'().' if scopes[-1].is_class else '::'}{function.name}" if scopes else function.name
    types = [f"::sagkit::Parameter<void({parameter.type})>" for parameter in function.parameters[: callee.arity]]
    given = ", ".join(f"{own}::from(sagkit_given[{at}])" for at, own in enumerate(types))
    return (
        f'#line 1 "call_{number}"\nstatic const ::sagkit::Type* const sagkit_types_{number}[] = '
        f"{{{''.join(f'{own}::described, ' for own in types)}nullptr}};"
        f"static ::sagkit::Callee sagkit_{number}({number}, {unit}, nullptr, sagkit_types_{number}, "
        f"[](void*, void** sagkit_given) {{ ::sagkit::soil_stack(); {name}({given}), ::sagkit::Result(); }});"
    )


def _cpp(units: Sequence[Unit], is_source: bool) -> Sources:
    includes = dict.fromkeys(name for unit in units for name in _INCLUDE.findall(unit.code) if name[0] == "<")
    lines = ['#include "sagkit_calls.hpp"', "using namespace std;"]
    lines += [f"#if __has_include({name})\n#include {name}\n#endif" for name in includes]
    for unit in units:
        code, own = unit.code if unit.attempt == 2 else instrumented(unit.code, "cpp").code, min(unit.callees)
        macros = {"main", *re.findall(r"#\s*(?:define|undef)\s+(\w+)", unit.code)}
        lines += [f'#pragma push_macro("{name}")' for name in sorted(macros)]
        lines += ["#define main sagkit_main", "" if unit.attempt == 1 else f"namespace {unit.name} {{"]
        lines += [f"const int {name} = {_DEFAULT_CAPACITY};" for name in sorted(_capacities(unit))]
        lines += [f'#line 1 "{unit.name}"', _INCLUDE.sub("", code), ""]
        for part in outline(unit.code, "cpp"):
            if part.kind == DECLARATION and (found := re.match(r"(?!typedef|#)[\w<>: ]+ (\w+) *[=;[]", part.text)):
                lines.append(
                    f"static ::sagkit::Global sagkit_global_{found[1]}({own}, [](::sagkit::Visit sagkit_visit) "
                    f'{{ ::sagkit::global(sagkit_visit, "{found[1]}", {found[1]}); }});'
                )
        lines += [*(_cpp_call(*pair, own) for pair in unit.callees.items()), "" if unit.attempt == 1 else "}"]
        lines += [f'#pragma pop_macro("{name}")' for name in sorted(macros)]
    files = {"main.cpp": "\n".join(lines), "server.cpp": '#include "sagkit_server.cpp"'}
    options = [*LANGUAGES["cpp"].toolchain.checks, "-fno-access-control"]
    return Sources(files, {at: str(at) for unit in units for at in unit.callees}, options, _HARNESS)


COMPILER = Compiler(_cpp, attempts=3, is_alone=lambda unit: unit.attempt == 1)
