"""The C# files that hold a batch of units and their harness."""

from collections.abc import Sequence

from sagkit.execution.differential.batch_compilation import Compiler, Sources
from sagkit.execution.differential.units import Unit, harness_text


def _csharp(units: Sequence[Unit], is_source: bool) -> Sources:
    sources = Sources({"SagkitHarness.cs": harness_text("SagkitHarness.cs")}, {})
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


COMPILER = Compiler(_csharp, attempts=2)
