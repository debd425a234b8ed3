"""The Java files that hold a batch of units and their harness."""

import re
from collections.abc import Sequence

from sagkit.execution.differential.batch_compilation import Compiler, Sources
from sagkit.execution.differential.units import Unit, harness_text


def _erased(declaration: str) -> str:
    """A Java type as reflection's simple name has it."""
    return re.sub(r"<.*>|\bfinal\b|@\w+|\w+\.(?!\.)|\s", "", declaration).replace("...", "[]")


def _java(units: Sequence[Unit], is_source: bool) -> Sources:
    """A source is rewritten to trap overflow, unless it is to stay unmodified."""
    sources = Sources({"SagkitHarness.java": harness_text("SagkitHarness.java")}, {})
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


COMPILER = Compiler(_java, attempts=3)
