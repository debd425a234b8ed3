"""Batch compilation of many functions as one program. Units with errors are removed, and the rest compiled again."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.calls.probes import instrumented
from sagkit.execution.differential.calls.units import BuildError, Built, Entry, Unit
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.faults import syntax_error

_ERROR_LINE = re.compile(r"\berror\b")
# No other arrangement of the code mends these.
_UNFIXABLE = re.compile(
    r"not declared in this scope|does not name a type|declared void|"
    r"cannot find symbol|does not exist|duplicate class|already defined"
)
# javac names a missing symbol three lines later.
_BEFORE_SYMBOL = re.compile(r"(?<=cannot find symbol)\n.*\n.*\n +symbol: +\w+")
_STACK_MIB, _RUN_SECONDS = 16, 60


class Sources(NamedTuple):
    """What to compile, and each callee's address. A compiler's message names a unit, or `call_` and a callee."""

    files: dict[str, str]
    addresses: dict[int, str]
    options: Sequence[str] = ()
    resources: Mapping[str, str | Path] = {}  # Texts, or files to copy, that go beside them and are not compiled.
    names: Mapping[str, str] = {}  # For the toolchain's commands, such as the `main` class.


class Compiler(NamedTuple):
    """How one language's units are built. Every attempt but the last has probes."""

    sources: Callable[[Sequence[Unit], bool], Sources]  # The flag says that they are sources, and not translations.
    attempts: int
    is_alone: Callable[[Unit], bool] = lambda _: False  # Whether a unit cannot share a program.
    # The first message about each unit or call in the compiler's output, and under "" the first about anything else.
    errors: Callable[[str], dict[str, str]] | None = None


def _errors(ended: ProcessResult) -> dict[str, str]:
    """The first message about each unit or call."""
    errors: dict[str, str] = {}
    for line in filter(_ERROR_LINE.search, _BEFORE_SYMBOL.sub("", ended.stderr + ended.stdout).splitlines()):
        if name := re.search(r"\b(unit|call)_\d+", line):
            message = re.sub(r".*\berror\b[ \w]*: |.*: +|unit_\d+(::|\.)", "", line, count=1)
            errors.setdefault(name[0], re.sub(r"unit_\d+(::|\.)", "", message)[:200])
    return errors


def compile_batch(
    toolchain: Toolchain, compiler: Compiler, units: Sequence[Unit], is_source: bool, programs: ExitStack
) -> Built:
    """An entry or an error for each callee. The entries work until `programs` is closed."""
    language, limits = toolchain.language, toolchain.limits(_RUN_SECONDS)._replace(stack=_STACK_MIB)
    built, waiting = Built(), [list(units)]
    while waiting:
        batch = waiting.pop()
        if len(batch) > 1:
            waiting += [[unit] for unit in batch if compiler.is_alone(unit)]
            batch = [unit for unit in batch if not compiler.is_alone(unit)]
        if not batch:
            continue
        files, addresses, options, resources, names = compiler.sources(batch, is_source)
        with ExitStack() as stack:
            program = stack.enter_context(toolchain.build(files, None, options, resources, **names))
            ended = program.compiled
            if language == "cpp" and not ended.status:
                ended = program.run("", limits)  # Globals are made before `main`, and one unit's could end them all.
            if not (ended.status or ended.over):
                programs.push(stack.pop_all())
                run = partial(program.run, limits=limits)
                for unit in batch:
                    branches = instrumented(unit.code, language).branches * (unit.attempt + 1 < compiler.attempts)
                    built |= {number: Entry(run, addresses[number], branches) for number in unit.callees}
                continue
        if re.search(r"(cannot find|error:) \S*asan", ended.stderr):
            raise SagkitError("Verifying C++ needs the address sanitizer of g++. Install the package libasan.")
        errors, rest = compiler.errors(ended.stderr) if compiler.errors else _errors(ended), []
        labels = {name for unit in batch for name in (unit.name, *map("call_{}".format, unit.callees))}
        if not (is_named := bool(errors.keys() & labels)):
            if len(batch) > 1:
                waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
                continue
            last = errors.get("") or ended.stderr.strip().rpartition("\n")[2][:200]
            errors = {batch[0].name: f"over the {ended.over} limit" if ended.over else last or "it fails as it starts"}
        for unit in batch:
            if (message := errors.get(unit.name)) is None:
                built |= {at: BuildError(errors[name], True) for at in unit.callees if (name := f"call_{at}") in errors}
                if callees := {at: callee for at, callee in unit.callees.items() if at not in built}:
                    rest.append(unit._replace(callees=callees))
            elif unit.attempt + 1 == compiler.attempts or (is_named and _UNFIXABLE.search(message)):
                built |= dict.fromkeys(unit.callees, BuildError(message))
            else:
                # Only leaving out the probes can mend code that does not parse, and other attempts take seconds each.
                is_broken = message.startswith("expected") and syntax_error(unit.code, language)
                rest.append(unit._replace(attempt=compiler.attempts - 1 if is_broken else unit.attempt + 1))
        waiting.append(rest)
    return built
