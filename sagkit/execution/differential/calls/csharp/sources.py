"""The C# files that hold a batch of units and their harness."""

from collections.abc import Sequence

from sagkit.execution.differential.calls.batch_compilation import Compiler, Sources
from sagkit.execution.differential.calls.probes import instrumented
from sagkit.execution.differential.calls.units import Unit, harness_files
from sagkit.languages.table import LANGUAGES

_WITH_PROBES, _PLAIN = _ATTEMPTS = range(2)

# The symbols keep assertions in the code.
_OPTIONS = ("-main:Sagkit.Harness", "-define:DEBUG", "-define:TRACE")


def _csharp(units: Sequence[Unit], _: bool) -> Sources:
    """Overflow wraps, as the language defines, and is not reported."""
    files, addresses = harness_files("csharp"), dict[int, str]()
    for unit in units:
        code, prelude = unit.marked("[global::Sagkit.At({})] "), " ".join(LANGUAGES["csharp"].prelude.split())
        code = (instrumented(code, "csharp").code if unit.attempt == _WITH_PROBES else code).removeprefix("\ufeff")
        # A directive must start its line.
        files[f"{unit.name}.cs"] = f"{prelude} namespace {unit.name} {{\n#line 1\n{code}\n}}"
        addresses |= {at: f"{unit.name}#{own.function.span[0]}#{own.arity}" for at, own in unit.callees.items()}
    return Sources(files, addresses, _OPTIONS)


COMPILER = Compiler(_csharp, len(_ATTEMPTS))
