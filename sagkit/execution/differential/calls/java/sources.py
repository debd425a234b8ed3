"""The Java files that hold a batch of units and their harness."""

from collections.abc import Sequence
from pathlib import Path

from sagkit.execution.differential.calls.batch_compilation import Compiler, Sources
from sagkit.execution.differential.calls.java import class_path
from sagkit.execution.differential.calls.java.overflow import with_checked_calls
from sagkit.execution.differential.calls.probes import instrumented
from sagkit.execution.differential.calls.units import Unit, harness_files
from sagkit.execution.sandbox.java import entry_point, top_level_classes
from sagkit.languages.table import LANGUAGES

# A source is first built to notice overflow too.
_WITH_OVERFLOW, _WITH_PROBES, _PLAIN = _ATTEMPTS = range(3)
# Every unit's errors are reported at once. Inline concatenation spares each start of the JVM some slow linking.
_COMPILER_OPTIONS = ("-parameters", "-Xmaxerrs", "10000", "-XDshould-stop.ifError=FLOW", "-XDstringConcat=inline")
_OPENED = ("lang", "text", "util", "util.concurrent", "util.concurrent.atomic")
# The small heap makes a huge allocation fail at once.
_JVM_ARGUMENTS = (
    *("-Xmx128m", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:TieredStopAtLevel=1", "-XX:MaxJavaStackTraceDepth=32"),
    "-XX:-ShowCodeDetailsInExceptionMessages",
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED),
    "sagkit.Harness",
)


def _keeps_package(unit: Unit) -> bool:
    """Whether it needs other files. Any other unit is moved to a package of its own, and can share a program."""
    code, context = unit.code, unit.context
    return bool(context.search_path or class_path.names_own_package(code) or class_path.needed_sources(code, context))


def _compiled_code(unit: Unit, is_source: bool) -> str:
    code = unit.marked("@sagkit.At({}) ")
    code = code if unit.attempt == _PLAIN else instrumented(code, "java").code
    return with_checked_calls(code, "sagkit.SagkitExact") if is_source and unit.attempt == _WITH_OVERFLOW else code


def _java(units: Sequence[Unit], is_source: bool) -> Sources:
    files = {f"sagkit/{name}": text for name, text in harness_files("java").items()}
    files["sagkit/SagkitExact.java"] = f"package sagkit; public {files['sagkit/SagkitExact.java']}"
    addresses, classes, options = dict[int, str](), ["{build}"], list(_COMPILER_OPTIONS)
    resources: dict[str, str | Path] = {"arguments": "\n".join(_JVM_ARGUMENTS)}
    for unit in units:
        package, prelude = unit.name, " ".join(LANGUAGES["java"].prelude.split())
        if _keeps_package(unit):
            package = class_path.package_of(unit.code)
            prelude *= not (package and unit.context.location)
            # An error in one of these is the unit's, as its path has the unit's name.
            needed = class_path.needed_sources(unit.code, unit.context)
            resources |= {f"{unit.name}/needed/{name}": text for name, text in needed.items()}
            options += ["-sourcepath", f"{{build}}/{unit.name}/needed", "-Xprefer:source"]
            compiled = class_path.compiled_files(unit.context.search_path)
            resources |= {f"class-path/{name}": path for name, path in compiled.items()}
            classes += dict.fromkeys(f"{{build}}/class-path/{name.partition('/')[0]}" for name in compiled)
        code = class_path.without_package(_compiled_code(unit, is_source)).removeprefix("\ufeff")
        files[f"{unit.name}/{entry_point(unit.code)[0]}"] = f"{f'package {package};' * bool(package)} {prelude} {code}"
        owners = ",".join(f"{package}.{name}".lstrip(".") for name in top_level_classes(unit.code))
        addresses |= {number: f"{owners}#{callee.function.span[0]}" for number, callee in unit.callees.items()}
    return Sources(files, addresses, options, resources, {"main": "@{build}/arguments", "classes": ":".join(classes)})


COMPILER = Compiler(_java, len(_ATTEMPTS), _keeps_package)
