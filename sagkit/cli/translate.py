"""`sagkit translate`: translate source files function by function."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.verify import UNTRUSTED, FailOn
from sagkit.core.errors import SagkitError
from sagkit.core.progress import aligned, note, printable

if TYPE_CHECKING:
    from sagkit.translation.results import Translation

_MAX_LINES = 20


def _summary(result: "Translation") -> Iterator[str]:
    """Yield a line for each function, the least trusted first, and then the totals."""
    rows = [
        ("not translated", "", f"{file.path}:{part.line}", part.reason)
        for file in result.files
        for part in file.untranslated
        if part.is_code
    ]
    rows += [
        (function.status, f"{function.confidence:.0%}", f"{file.path}:{function.line} {function.name}", function.reason)
        for file, function in result.ranked
    ]
    yield from aligned(rows[:_MAX_LINES], right=[1])
    if len(rows) > _MAX_LINES:
        yield f"... and {len(rows) - _MAX_LINES:,} more"
    *counts, (_, others) = result.counts.items()
    reused = f" ({result.reused:,} unchanged)" * bool(result.reused)
    yield f"\n{len(result.files):,} file(s){reused}: " + ", ".join(f"{count:,} {name}" for name, count in counts) + "."
    if others:
        yield f"{others:,} import(s), declaration(s) and heading(s) are left as comments marked `sagkit:`."
    if not result.ran:
        yield "Nothing was run. Add --verify to compare each function with its source."
    if result.skipped:
        yield f"{len(result.skipped):,} file(s) are not {result.source_language}, and were skipped."


@options.option_groups(judging=options.Judging)
def translate(
    run: str,
    paths: list[str],
    output: options.OptionalOutput = None,
    verify: Annotated[bool, typer.Option("--verify")] = False,
    budget: int | None = None,
    pair: str | None = None,
    seed: int = 0,
    fail_on: FailOn = "differs",
    as_json: options.AsJson = False,
    *,
    judging: options.Given,
) -> None:
    """Translate your own files function by function, and learn which parts to trust."""
    if output is None and paths != ["-"]:
        raise SagkitError("Name a folder for the translated files with -o.")
    if not verify and (judging or budget is not None):
        raise SagkitError("--budget and the sandbox's limits go with --verify. Add it, or leave them out.")
    keep_freed_memory()
    asked = {} if budget is None else {"budget": budget}
    with TemporaryDirectory() as scratch:
        folder, execute = output or Path(scratch), sagkit.Execution(**judging)
        result = sagkit.translate.typed(
            run, paths, folder, pair=pair, verify=verify, seed=seed, execute=execute, **asked
        )
        show: Callable[[str], None] = (lambda line: print(printable(line))) if output else note
        if as_json:
            print(json.dumps(result.as_dict(), indent=2))
        else:
            for name in () if output else filter(None, (file.output for file in result.files)):
                print((folder / name).read_text("utf-8"), end="", flush=True)
            show("\n".join(_summary(result)))
    counts = result.counts
    is_bad = counts["differs"] + counts["does not compile"] + counts["not translated"]
    if fail_on != "never" and (is_bad or (fail_on == "unverified" and counts["unverified"])):
        if output and not as_json:
            note(f"Next: open {output / 'sagkit.html'}, and read the least trusted functions first")
        raise typer.Exit(UNTRUSTED)
