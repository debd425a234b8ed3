"""Batch compilation of many functions as one program. Units with errors are removed, and the rest compiled again."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.batch_sources import SOURCES, Unit
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.tokens import token_texts

_OPTIONS = {
    "cpp": ["-fno-access-control"],
    "java": ["-XDstringConcat=inline", "-Xmaxerrs", "5000"],
    "csharp": ["-main:SagkitHarness"],
}
_ERROR_LINE = re.compile(r"\berror\b|required from here|undefined reference")
# No other arrangement of the code mends these.
_UNFIXABLE = re.compile(r"not declared in this scope|does not name a type|expected|cannot find symbol")
_STACK_MIB, _RUN_SECONDS = 16, 30


class Executable(NamedTuple):
    """A program that can be `run` on stdin, and its callees' addresses."""

    run: Callable[[str], ProcessResult]
    addresses: dict[int, str]


class BuildError(NamedTuple):
    """Why a callee cannot be run. `compiles` is true if its code does, and only the call to it does not."""

    callee: int
    message: str
    compiles: bool = False


def _errors(ended: ProcessResult) -> dict[str, str]:
    """The first message about each unit or call."""
    errors: dict[str, str] = {}
    for line in filter(_ERROR_LINE.search, (ended.stderr + ended.stdout).splitlines()):
        if name := re.search(r"\b(unit|call)_\d+", line):
            message = re.sub(r".*\berror\b[ \w]*: |.*: +|unit_\d+(::|\.)", "", line, count=1)
            errors.setdefault(name[0], re.sub(r"unit_\d+(::|\.)", "", message)[:200])
    return errors


def _is_balanced(code: str) -> bool:
    tokens = token_texts(code, "cpp")
    has_open_comment = any(token.startswith("/*") and not token.endswith("*/") for token in tokens)
    return not has_open_comment and all(tokens.count(a) == tokens.count(b) for a, b in ("()", "[]", "{}"))


def compile_batch(toolchain: Toolchain, units: Sequence[Unit], is_source: bool) -> Iterator[Executable | BuildError]:
    """Yields executables, and an error for each callee that is in none. Each executable lasts until the next yield."""
    language, limits = toolchain.language, toolchain.limits(_RUN_SECONDS)._replace(stack=_STACK_MIB)
    # Overflow is defined in C#, so a translation may rely on it.
    checks = toolchain.commands.checks if is_source or language == "cpp" else ()
    # C++'s units share a file, where an open bracket would spoil the next one.
    alone = [unit for unit in units if language == "cpp" and not _is_balanced(unit.code)]
    waiting = [[unit for unit in units if unit not in alone], *([unit._replace(unmodified=True)] for unit in alone)]
    is_rewritten = language == "cpp" or (language == "java" and is_source)
    while waiting:
        if not (batch := waiting.pop()):
            continue
        sources = SOURCES[language](batch, is_source)
        with toolchain.build(sources.files, options=[*checks, *_OPTIONS[language]], main="SagkitHarness") as program:
            ended = program.compiled
            if language == "cpp" and not ended.status:
                ended = program.run("", limits)  # Globals are made before `main`, and one unit's could end them all.
            if not (ended.status or ended.over):
                yield Executable(partial(program.run, limits=limits), sources.addresses)
                continue
        if re.search(r"(cannot find|error:) \S*asan", ended.stderr):
            raise SagkitError("Verifying C++ needs the address sanitizer of g++. Install the package libasan.")
        errors, rest = _errors(ended), []
        if not errors.keys() & {name for unit in batch for name in (unit.name, *map("call_{}".format, unit.callees))}:
            if len(batch) > 1:
                waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
                continue
            last = ended.stderr.strip().rpartition("\n")[2][:200]
            errors = {batch[0].name: f"over the {ended.over} limit" if ended.over else last or "it fails as it starts"}
        for unit in batch:
            if (message := errors.get(unit.name)) is None:
                uncallable = {at: errors[name] for at in unit.callees if (name := f"call_{at}") in errors}
                yield from (BuildError(at, text, compiles=True) for at, text in uncallable.items())
                if callees := {at: callee for at, callee in unit.callees.items() if at not in uncallable}:
                    rest.append(unit._replace(callees=callees))
            elif unit.unmodified or not is_rewritten or _UNFIXABLE.search(message):
                yield from (BuildError(at, message) for at in unit.callees)
            elif language == "cpp":
                waiting.append([unit._replace(unmodified=True)])
            else:
                rest.append(unit._replace(unmodified=True))
        waiting.append(rest)
