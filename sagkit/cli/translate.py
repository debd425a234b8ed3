"""`sagkit translate`: translate source files, with a trained run or any instruct model."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.verify import UNTRUSTED, FailOn, fails
from sagkit.core.errors import SagkitError
from sagkit.core.progress import aligned, note, printable
from sagkit.core.storage import MANIFEST

if TYPE_CHECKING:
    from sagkit.generators.base import Generator
    from sagkit.translation.results import Translation

_MAX_LINES, _AT_EDGES = 20, "differs at the edges"


def _summary(result: "Translation") -> Iterator[str]:
    """Yield a line for each function, the least trusted first, and then the totals."""
    rows = [
        ["not translated", "", f"{file.path}:{part.line}", part.reason]
        for file in result.files
        for part in file.untranslated
    ]
    for file, function in result.ranked:
        confidence = "" if function.confidence is None else f"{function.confidence:.0%}"
        rows.append([function.label, confidence, f"{file.path}:{function.line} {function.name}", function.reason])
    if any(row[1] for row in rows):
        yield from aligned(rows[:_MAX_LINES], right=[1])
    else:
        yield from aligned([[label, *others] for label, _, *others in rows[:_MAX_LINES]])
    if len(rows) > _MAX_LINES:
        yield f"... and {len(rows) - _MAX_LINES:,} more"
    counts = dict(result.counts)
    at_edges, counts["not translated"] = counts.pop(_AT_EDGES), counts["not translated"] + counts.pop("other parts")
    notes = {"differs": f" ({at_edges:,} only at the edges)" * bool(at_edges)}
    totals = ", ".join(f"{count:,} {name}{notes.get(name, '')}" for name, count in counts.items())
    reused = f" ({result.reused:,} unchanged)" * bool(result.reused)
    yield f"\n{len(result.files):,} file(s){reused}: {totals}."
    renamed = [
        file
        for file in result.files
        if file.output and Path(file.output).with_suffix("") != Path(file.path).with_suffix("")
    ]
    for file in renamed[:_MAX_LINES]:
        yield f"{file.path} is written as {file.output}."
    if not result.ran:
        yield "Nothing was run. Add --verify to load each file, and to compare each function with its source."
    if result.skipped:
        yield f"{len(result.skipped):,} file(s) are not {result.source_language}, and were skipped."


def _model(
    run: str | None, model: str | None, serving: options.Given, pair: str | None
) -> "str | sagkit.Server | Generator":
    if server := options.server_settings(serving, model if "server" in serving else None):
        return sagkit.Server(**server)
    if model is None:
        return str(run)
    from sagkit.generators.loading import load_instruct_model
    from sagkit.translation.instruct_translator import MAX_TOKENS

    if pair is None:
        raise SagkitError("Name the two languages with --pair, such as cpp:python.")
    return load_instruct_model(model, MAX_TOKENS)


@options.option_groups(serving=options.Serving, guiding=options.Guiding, judging=options.Judging)
def translate(
    run: options.OptionalArgument = None,
    paths: Annotated[list[str] | None, typer.Argument()] = None,
    output: options.OptionalOutput = None,
    model: str | None = None,
    verify: options.Verify = False,
    budget: int | None = None,
    pair: str | None = None,
    seed: int = 0,
    fail_on: FailOn = "differs",
    as_json: options.AsJson = False,
    *,
    serving: options.Given,
    guiding: options.Given,
    judging: options.Given,
) -> None:
    """Translate your own files with any model, and learn which parts to trust."""
    has_run = model is None and "server" not in serving
    paths = [*([] if has_run or run is None else [run]), *(paths or ())]
    if not paths:
        raise SagkitError("Name a run and then the files to translate, or name the files and add --server or --model.")
    if not has_run and (Path(paths[0]) / "generator").is_dir() and (Path(paths[0]) / MANIFEST).is_file():
        raise SagkitError(f"{paths[0]} is a run. Translate with either a run, or --server or --model.")
    if output is None and paths != ["-"]:
        raise SagkitError("Name a folder for the translated files with -o.")
    if not verify and (judging or {"examples", "preconditions"} & guiding.keys() or (has_run and budget is not None)):
        raise SagkitError(
            "--example, --precondition, the sandbox's limits and a run's --budget go with --verify. "
            "Add it, or leave them out."
        )
    keep_freed_memory()
    asked: options.Given = guiding | ({} if budget is None else {"budget": budget})
    with TemporaryDirectory() as scratch:
        folder, execute = output or Path(scratch), sagkit.Execution(**judging)
        result = sagkit.translate.typed(
            _model(run, model, serving, pair),
            paths,
            folder,
            pair=pair,
            verify=verify,
            seed=seed,
            execute=execute,
            **asked,
        )
        show: Callable[[str], None] = (lambda line: print(printable(line))) if output else note
        if as_json:
            print(json.dumps(result.as_dict(), indent=2))
        else:
            for name in () if output else filter(None, (file.output for file in result.files)):
                print((folder / name).read_text("utf-8"), end="", flush=True)
            show("\n".join(_summary(result)))
    counts, at_edges = result.counts, result.counts[_AT_EDGES]
    broken = sum(counts[name] for name in ("differs", "does not compile", "not translated", "other parts"))
    if fails(fail_on, ordinary=broken - at_edges, at_edges=at_edges, unverified=counts["unverified"]):
        if output and not as_json:
            note(f"Next: open {output / 'sagkit.html'}, and read the least trusted functions first")
        raise typer.Exit(UNTRUSTED)
