"""`sagkit generate`: write code for one input, or for a file of inputs."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.display import show_field, show_trace
from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, printable, warn
from sagkit.data.schema.text import MAX_FILE_BYTES

if TYPE_CHECKING:
    from sagkit.data.schema.rows import Row
    from sagkit.inference.calibration import Assessment
    from sagkit.inference.traces import Trace

_INPUT_OPTIONS = ("source_column", "source_template", "quoting")
_ID_COLUMNS = ("id", "task_id")


def _picked(row: Mapping[str, object], *names: str) -> dict[str, object]:
    return {name: row[name] for name in names if row.get(name) is not None}


def _parse_test(text: str) -> Any:
    """A test of standard input and output is a JSON object."""
    try:
        return json.loads(text) if text.lstrip().startswith("{") else text
    except (ValueError, RecursionError):
        raise SagkitError('Write --test as an assertion, or as {"input": "1 2", "output": "3"}.') from None


@contextmanager
def _as_file(given: Path) -> Iterator[Path]:
    """Standard input is JSON Lines if it starts so, and else one source a line."""
    if str(given) != "-":
        yield given
        return
    with TemporaryDirectory() as folder:
        content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        path = Path(folder, "stdin.jsonl" if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', content) else "stdin")
        path.write_bytes(content)
        try:
            yield path
        except SagkitError as error:
            raise SagkitError(str(error).replace(str(path), "Standard input")) from None


def _as_json(
    trace: "Trace", assessed: "Sequence[Assessment]", traces: bool, list_candidates: bool
) -> dict[str, object]:
    fields = trace.as_json() if traces else {"source": trace.source, "prediction": trace.prediction, **trace.faults}
    if not traces:
        fields |= {} if trace.passed is None else {"passed_public_tests": trace.passed}
        fields |= trace.verification
    fields |= {"confidence": assessed[0].confidence} if assessed else {}
    if list_candidates:
        tested = [trace.tested(candidate.code) for candidate in assessed]
        fields["candidates"] = [
            candidate._asdict() | ({"verdict": own.verdict, "detail": own.detail} if own else {})
            for candidate, own in zip(assessed, tested, strict=True)
        ]
    return fields


@options.option_groups(
    sampling=options.SeededSampling, serving=options.Serving, judging=options.Judging, reading=options.Reading
)
def generate(
    run: options.OptionalArgument = None,
    text: options.OptionalArgument = None,
    input_file: Annotated[Path | None, typer.Option("--input")] = None,
    trace: Annotated[bool, typer.Option("--trace")] = False,
    list_candidates: Annotated[bool, typer.Option("--list")] = False,
    rounds: int | None = None,
    hits: int | None = None,
    tests: Annotated[list[str] | None, typer.Option("--test")] = None,
    budget: int | None = None,
    resample: options.Resample = False,
    repair: options.Repair = False,
    verify: options.Verify = False,
    language: str | None = None,
    retrieve_from: str | None = None,
    model: str | None = None,
    as_json: options.AsJson = False,
    *,
    sampling: options.Given,
    serving: options.Given,
    judging: options.Given,
    reading: options.Given,
) -> None:
    """Write code with a trained run, or a server."""
    from sagkit.core.store import Store
    from sagkit.data.readers.formats import read_inputs
    from sagkit.data.schema.record import template_of
    from sagkit.execution.rows import scored_row
    from sagkit.generators.drafter import Sampling
    from sagkit.generators.prompts import Task
    from sagkit.inference.budget import BudgetOptions
    from sagkit.inference.predictor import Predictor
    from sagkit.languages.table import checked_languages

    server = None if (served := options.server_settings(serving, model)) is None else sagkit.Server(**served)
    if server and list_candidates:
        raise SagkitError("--list needs a run's own generator, which gives the confidences. Leave it or --server out.")
    if server and text is None and input_file is None:
        run, text = None, run
    if input_file is not None and text is None:
        if tests:
            raise SagkitError("--test goes with a TEXT. For --input, add a column public_tests, and --budget.")
        with _as_file(input_file) as path:
            rows = read_inputs(path, **{name: reading[name] for name in _INPUT_OPTIONS if name in reading})
        rows = rows if budget or verify else [cast("Row", _picked(row, "source", *_ID_COLUMNS)) for row in rows]
    elif input_file is None and text and text.strip():
        if os.path.exists(text):  # noqa: PTH110, since Path.exists raises for a long text
            warn(f"{text} is taken as the source itself. For its contents, use `sagkit translate` or --input.")
        rows = [{"source": text, "public_tests": list(map(_parse_test, tests or ()))}]
    else:
        raise SagkitError("Give either a TEXT that is not blank, or --input FILE.")
    if retrieve_from is None and set(reading) - set(_INPUT_OPTIONS):
        raise SagkitError("--from, --targets, --target-column and --group-column go with --retrieve-from. Add it.")
    memory = None if retrieve_from is None else sagkit.load_data(retrieve_from, **reading)
    keep_freed_memory()
    sources, ids = [row["source"] for row in rows], [_picked(row, *_ID_COLUMNS) for row in rows]
    names = [str(next(iter(known.values()), f"Input {number}")) for number, known in enumerate(ids, start=1)]
    assessed: list[list[Assessment]] = []
    searching = BudgetOptions(budget, resample, repair, verify)
    if run is not None:
        loaded = sagkit.load_run(run, retrieve_from=memory, server=server)
        loaded.store = Store()
        if (template := template_of(loaded.folder.data_record())) and "source_template" not in reading:
            note(f"This run learned from sources in the form '{template}', so yours should have it too.")
        rounds = rounds if trace or list_candidates else loaded.inference_config(rounds, hits).rounds
        config, execute = loaded.inference_config(rounds, hits), sagkit.Execution(**judging)
        asked = [scored_row(name, row, (), ()) for name, row in zip(names, rows, strict=True)]
        plan = loaded.plan(asked, config, Sampling.asked(**sampling), searching, language, execute)
        traces = loaded.answer(sources, plan, names)
        if not (server or loaded.record.method == "retriever"):
            assessed = loaded.assess(traces, candidates=list_candidates)
    elif server and not (rounds or hits or memory or tests or any(searching)):
        languages = checked_languages(language) if language else {}
        predictor = Predictor(server, sampling=Sampling.asked(**sampling), task=Task(**languages, is_untuned=True))
        predictor.warn_of_failures(traces := predictor.predict(sources), names)
    else:
        raise SagkitError("Name a RUN. Only --server, with no retrieval or rewriting, does without one.")
    for number, (answer, row) in enumerate(zip(traces, assessed or [[]] * len(traces), strict=True)):
        if as_json or (not trace and (input_file or len(traces) > 1)):
            known = ids[number * len(ids) // len(traces)]
            print(json.dumps(known | _as_json(answer, row, trace, list_candidates), default=str))
            continue
        if trace:
            show_trace(answer)
        elif not list_candidates:
            print(printable(answer.prediction) if sys.stdout.isatty() else answer.prediction, flush=True)
        for candidate in row:
            if list_candidates:
                show_field(f"{candidate.confidence:.0%}", candidate.code)
                if attempt := answer.tested(candidate.code):
                    show_field("  tested", attempt.finding)
            elif trace:
                show_field("confidence", f"{candidate.confidence:.0%}\n")
            else:
                note(f"confidence: {candidate.confidence:.0%}")
    if traces and all(answer.faults for answer in traces):
        raise SagkitError("No answer is whole: each was cut off at the output limit, or is missing.")
