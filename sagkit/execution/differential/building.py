"""Compiling many units at once. Those that the compiler refuses are taken out, and the rest are compiled again."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.units import SOURCES, Sources, Unit
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.sandbox.toolchain import Toolchain, build_folder
from sagkit.languages.lexers import real_tokens

_OPTIONS = {"cpp": ["-fno-access-control"], "java": ["-XDstringConcat=inline", "-Xmaxerrs", "5000"]}
_OPTIONS["csharp"] = ["-main:SagkitHarness"]
_FAULT = re.compile(r"\berror\b|required from here|undefined reference")
# No other arrangement of the code mends these.
_FINAL = re.compile(r"not declared in this scope|does not name a type|expected|cannot find symbol")
_STACK_MIB, _RUN_SECONDS = 16, 30


class Built(NamedTuple):
    """A program that can be `run` on stdin, and its subjects' addresses."""

    run: Callable[[str], ProcessResult]
    addresses: dict[int, str]


class Refusal(NamedTuple):
    """The subject's code `compiles` if only the call of it does not."""

    subject: int
    message: str
    compiles: bool = False


def _compiled(toolchain: Toolchain, folder: Path, sources: Sources, is_source: bool) -> ProcessResult:
    for name, text in sources.files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.parent.chmod(0o777)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o644)
    # Overflow is defined in C#, so a translation may rely on it.
    checks = toolchain.commands.checks if is_source or toolchain.language == "cpp" else ()
    command = [part for part in toolchain.commands.compile if part != "{file}"]
    command += [*checks, *_OPTIONS[toolchain.language], *(f"{{build}}/{name}" for name in sources.files)]
    ended = toolchain.compile(command, folder, {"classes": "{build}"})
    # C++'s globals are made before `main`, and one unit's could end them all.
    return _run(toolchain, folder, "") if toolchain.language == "cpp" and not ended.status else ended


def _run(toolchain: Toolchain, folder: Path, stdin: str) -> ProcessResult:
    limits = toolchain.limits(_RUN_SECONDS)._replace(stack=_STACK_MIB)
    return toolchain.call(
        toolchain.commands.run, folder, {"classes": "{build}", "main": "SagkitHarness"}, stdin, limits
    )


def _faults(ended: ProcessResult) -> dict[str, str]:
    """The first message about each unit or call."""
    faults: dict[str, str] = {}
    for line in filter(_FAULT.search, (ended.stderr + ended.stdout).splitlines()):
        if name := re.search(r"\b(unit|call)_\d+", line):
            message = re.sub(r".*\berror\b[ \w]*: |.*: +|unit_\d+(::|\.)", "", line, count=1)
            faults.setdefault(name[0], re.sub(r"unit_\d+(::|\.)", "", message)[:200])
    return faults


def _is_balanced(code: str) -> bool:
    tokens = real_tokens(code, "c")
    has_open_comment = any(token.startswith("/*") and not token.endswith("*/") for token in tokens)
    return not has_open_comment and all(tokens.count(a) == tokens.count(b) for a, b in ("()", "[]", "{}"))


def builds(toolchain: Toolchain, units: Sequence[Unit], is_source: bool) -> Iterator[Built | Refusal]:
    """Each program is there until the next is asked for."""
    language = toolchain.language
    # C++'s units share a file, where an open bracket would spoil the next one.
    alone = [unit for unit in units if language == "cpp" and not _is_balanced(unit.code)]
    waiting = [[unit for unit in units if unit not in alone], *([unit._replace(is_plain=True)] for unit in alone)]
    while waiting:
        if not (batch := waiting.pop()):
            continue
        with build_folder() as folder:
            sources = SOURCES[language](batch, is_source)
            ended = _compiled(toolchain, folder, sources, is_source)
            if not (ended.status or ended.over):
                yield Built(partial(_run, toolchain, folder), sources.addresses)
                continue
        if re.search(r"(cannot find|error:) \S*asan", ended.stderr):
            raise SagkitError("Verifying C++ needs the address sanitizer of g++. Install the package libasan.")
        faults, rest = _faults(ended), []
        if not faults.keys() & {name for unit in batch for name in (unit.name, *map("call_{}".format, unit.subjects))}:
            if len(batch) > 1:
                waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
                continue
            last = ended.stderr.strip().rpartition("\n")[2][:200]
            faults = {batch[0].name: f"over the {ended.over} limit" if ended.over else last or "it fails as it starts"}
        for unit in batch:
            if (message := faults.get(unit.name)) is None:
                uncallable = {at: faults[name] for at in unit.subjects if (name := f"call_{at}") in faults}
                yield from (Refusal(at, text, compiles=True) for at, text in uncallable.items())
                if subjects := {at: one for at, one in unit.subjects.items() if at not in uncallable}:
                    rest.append(unit._replace(subjects=subjects))
            elif (
                unit.is_plain or _FINAL.search(message) or not (language == "cpp" or (language == "java" and is_source))
            ):
                yield from (Refusal(at, message) for at in unit.subjects)
            elif language == "cpp":
                waiting.append([unit._replace(is_plain=True)])
            else:
                rest.append(unit._replace(is_plain=True))
        waiting.append(rest)
