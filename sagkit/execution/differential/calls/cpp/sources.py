"""The C++ program that holds a batch of units and their harness.

Units share a program, each in a namespace. One that has headers of its own is compiled alone, in a copy of its folders.
"""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import starmap
from pathlib import Path

from sagkit.execution.differential.calls.batch_compilation import Compiler, Sources
from sagkit.execution.differential.calls.cpp.calls import call_edits, global_edits
from sagkit.execution.differential.calls.cpp.headers import INCLUDE, Needs, needs_of
from sagkit.execution.differential.calls.cpp.reflection import Edit, reflection_of
from sagkit.execution.differential.calls.probes import instrumented
from sagkit.execution.differential.calls.units import Unit, harness_files
from sagkit.languages.table import LANGUAGES

# The second attempt is in no namespace, so that the unit's functions overload the library's. It leaves out other
# translation units, and the reflection of other modules' classes. The last has no probes, reflection or globals.
_FULL, _ALONE, _PLAIN = range(3)
_DEFAULT_CAPACITY = 100

_OPTIONS = (
    *LANGUAGES["cpp"].toolchain.checks,
    *("-fno-access-control", "-fno-diagnostics-show-caret", "-include", "{build}/sagkit_reflection.hpp"),
)
# A call of a function that is defined nowhere then crashes, and the file's other functions can still be run.
_LINKING = "-Wl,--unresolved-symbols=ignore-in-object-files,--allow-multiple-definition"
_START = '#include "sagkit_calls.hpp"\n#define SAGKIT_CALLS'


def _capacities(unit: Unit) -> set[str]:
    """Names such as the MAX of `int a[][MAX]`, which only size a parameter and were declared elsewhere."""
    parameters = [parameter for callee in unit.callees.values() for parameter in callee.function.parameters]
    names = set(re.findall(r"\[\s*([A-Z][A-Z_\d]*)\s*]", " ".join(parameter.type for parameter in parameters)))
    others = re.findall(r"\w+", re.sub(r"\[\s*\w+\s*]", "", unit.code))
    return names - (set(others) - {parameter.name for parameter in parameters})


def _edited(code: str, edits: Iterable[Edit], label: str) -> str:
    """The compiler's messages call the result `label`, and give the lines of `code`."""
    source, name, done, line = code.encode(), json.dumps(label, ensure_ascii=False), 0, 1
    pieces = [f"#line 1 {name}\n".encode()]
    for offset, text, size in sorted(edits, key=lambda edit: edit.offset):
        line += source.count(b"\n", done, offset)
        pieces += [source[done:offset], (text + f"\n#line {line} {name}\n" * ("\n" in text)).encode()]
        done = offset + size
    return b"".join([*pieces, source[done:], b"\n"]).decode()


def _unit_text(unit: Unit, headers: Collection[str] = ()) -> str:
    own, edits = reflection_of(unit.code), []
    if unit.attempt != _PLAIN:
        edits = [*starmap(Edit, instrumented(unit.code, "cpp").insertions), *own.edits, *global_edits(unit)]
    edits += call_edits(unit, [own, *map(reflection_of, headers)])
    capacities = "".join(f"const int {name} = {_DEFAULT_CAPACITY};\n" for name in sorted(_capacities(unit)))
    return capacities * (not headers) + _edited(unit.code.replace("\ufeff", "   ", 1), edits, unit.name)


def _if_present(include: str) -> str:
    return f"#if __has_include({include})\n#include {include}\n#endif"


def _shared(units: Sequence[Unit]) -> str:
    includes = dict.fromkeys(name for unit in units for name in INCLUDE.findall(unit.code))
    lines = [_START, "using namespace std;", *map(_if_present, includes)]
    for unit in units:
        macros = sorted({"main", *re.findall(r"#\s*(?:define|undef)\s+(\w+)", unit.code)})
        lines += [f'#pragma push_macro("{name}")' for name in macros]
        lines += ["#pragma GCC push_options", "#define main sagkit_main", f"namespace {unit.name} {{"]
        lines += [INCLUDE.sub("", _unit_text(unit)), "}", "#pragma GCC pop_options"]
        lines += [f'#pragma pop_macro("{name}")' for name in macros]
    return "\n".join(lines)


def _copy_of(path: Path) -> str:
    return f"tree{path}"


def _folder_options(unit: Unit, needs: Needs) -> list[str]:
    """The folders above the file come after the system's for `<...>`, so that a `time.h` in one hides nothing."""
    flags = [("-I", unit.context.search_path), ("-iquote", needs.folders), ("-idirafter", needs.folders)]
    copies = [(flag, re.sub(r"[{}]", r"\g<0>\g<0>", _copy_of(own))) for flag, folders in flags for own in folders]
    options = [f"{flag}{{build}}/{copy}" for flag, copy in copies]
    return [*options, "-idirafter{build}/missing"]


def _alone(unit: Unit, addresses: dict[int, str]) -> Sources:
    needs = needs_of(unit.code, unit.context, with_companions=unit.attempt == _FULL)
    texts = {}
    for path, text in needs.texts.items():
        is_reflected = unit.attempt == _FULL or (unit.attempt == _ALONE and path.stem == needs.path.stem)
        texts[_copy_of(path)] = _edited(text, reflection_of(text).edits if is_reflected else (), path.name)
    texts[_copy_of(needs.path)] = _unit_text(unit, needs.texts.values())
    # The file may need little of a header that is nowhere to be found.
    names = (name[1:-1] for name in INCLUDE.findall(unit.code) if "__has_include" not in unit.code)
    texts |= {f"missing/{name}": "" for name in names if re.fullmatch(r"(\w[\w+-]*/)*\w[\w+-]*\.[\w.]+", name)}
    is_whole_file = unit.context.location and INCLUDE.search(unit.code)
    lines = [_START, "" if is_whole_file else "using namespace std;", "#define main sagkit_main"]
    files = {"main.cpp": "\n".join([*lines, f'#include "{_copy_of(needs.path)}"'])}
    files |= {name: texts.pop(name) for name in map(_copy_of, needs.companions)}
    return Sources(files, addresses, [*_OPTIONS, _LINKING, *_folder_options(unit, needs)], texts)


def _is_alone(unit: Unit) -> bool:
    is_header = unit.context.location and unit.context.location.suffix in LANGUAGES["cpp"].headers
    return bool(unit.attempt == _ALONE or is_header or needs_of(unit.code, unit.context, with_companions=False).texts)


def _cpp(units: Sequence[Unit], is_source: bool) -> Sources:
    addresses = {number: str(number) for unit in units for number in unit.callees}
    if _is_alone(units[0]):
        own = _alone(units[0], addresses)
    else:
        own = Sources({"main.cpp": _shared(units)}, addresses, [*_OPTIONS, _LINKING])
    files = own.files | {"server.cpp": '#include "sagkit_server.cpp"'}
    return own._replace(files=files, resources={**own.resources, **harness_files("cpp")})


def _errors(output: str) -> dict[str, str]:
    """A template's error is that of the code which instantiated it. A header's error may cause any later one."""
    errors, origin = dict[str, str](), ""
    for line in output.splitlines():
        place = line.partition(":")[0]
        if line.endswith("required from here"):
            origin = place
        elif re.match(r"[^:]*: (In |At global scope)", line):
            origin = ""
        elif (found := re.search(r"\berror: (.*)", line)) and "" not in errors:
            message, blamed = re.sub(r"unit_\d+::|sagkit_\d+::", "", found[1])[:200], origin or place
            is_named = re.fullmatch(r"(unit|call)_\d+", blamed)
            errors.setdefault(blamed if is_named else "", message if is_named else f"{Path(place).name}: {message}")
    return errors


COMPILER = Compiler(_cpp, _PLAIN + 1, _is_alone, _errors)
