"""`sagkit generate`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import sagkit
from sagkit.cli import drafting_options, options, scoring_options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.display import show_trace
from sagkit.core.errors import SagkitError
from sagkit.core.progress import printable, warn

_OF_INPUT = ("source_column", "source_template", "quoting")


def _test(text: str) -> Any:
    """A test of standard input and output is a JSON object."""
    try:
        return json.loads(text) if text.lstrip().startswith("{") else text
    except (ValueError, RecursionError):
        raise SagkitError('Write --test as an assertion, or as {"input": "1 2", "output": "3"}.') from None


@options.reads_data
@scoring_options.judges
@drafting_options.serves
@drafting_options.samples_by_seed
def generate(
    run: options.RunOrServer = None,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="A requirement or source program.")] = None,
    input_file: Annotated[
        Path | None,
        typer.Option(
            "--input", metavar="FILE", help="A table, or a text file with one source a line. Prints JSON Lines."
        ),
    ] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Show each round's draft, masks and rewrite.")] = False,
    rounds: options.Rounds = None,
    hits: options.Hits = None,
    tests: Annotated[
        list[str] | None,
        typer.Option("--test", metavar="TEST", help='A public test of TEXT, such as "assert f(1) == 2"; repeatable.'),
    ] = None,
    budget: drafting_options.Budget = None,
    resample: drafting_options.Resample = False,
    language: Annotated[
        str | None, typer.Option(metavar="NAME", help="The answers' language. [default: the data's]")
    ] = None,
    retrieve_from: options.RetrieveFrom = None,
    model: drafting_options.ServedModel = None,
    as_json: options.AsJson = False,
    *,
    sampling: drafting_options.Given,
    serving: drafting_options.Given,
    judging: drafting_options.Given,
    reading: options.Reading,
) -> None:
    """Write code with a trained run, or a server."""
    from sagkit.data.files import read_inputs
    from sagkit.generators.drafter import Sampling
    from sagkit.inference.served import served_traces

    server = None if (served := drafting_options.server_settings(serving, model)) is None else sagkit.Server(**served)
    if server and text is None and input_file is None:
        run, text = None, run
    if input_file is not None and text is None:
        if tests:
            raise SagkitError("--test goes with a TEXT. For --input, add a column public_tests, and --budget.")
        rows = read_inputs(input_file, reading.get("source_column", "source"), *map(reading.get, _OF_INPUT[1:]))
        sources, public_tests = [row.source for row in rows], [row.public_tests if budget else None for row in rows]
    elif input_file is None and text and text.strip():
        sources, public_tests = [text], [[_test(one) for one in tests or ()]]
    else:
        raise SagkitError("Give either a TEXT that is not blank, or --input FILE.")
    if retrieve_from is None and set(reading) - set(_OF_INPUT):
        raise SagkitError("--from, --targets, --target-column and --group-column go with --retrieve-from. Add it.")
    memory = None if retrieve_from is None else sagkit.load_data(retrieve_from, **reading)
    keep_freed_memory()
    if run is not None:
        loaded = sagkit.load_run(run, retrieve_from=memory, server=server)
        asked = sampling | {
            "budget": budget,
            "resample": resample,
            "language": language,
            "execute": sagkit.Execution(**judging),
        }
        rounds = loaded.rounds if rounds is None and not trace else rounds
        traces = loaded.trace(sources, rounds=rounds, hits=hits, public_tests=public_tests, **asked)
    elif server and not (rounds or hits or memory or budget or tests or resample):
        with server.job():
            traces = served_traces(server, sources, Sampling.asked(**sampling))
    else:
        raise SagkitError("Name a RUN. Only --server, with no retrieval or rewriting, does without one.")
    if failing := sum(one.passed is False for one in traces):
        warn(f"{failing} of {len(traces)} answer(s) still fail their public tests.")
    for one in traces:
        if trace and not as_json:
            show_trace(one)
        elif as_json or input_file or len(traces) > 1:
            cut = {"cut": True} if one.after(one.answer_round).output_cut else {}
            cut |= {} if one.passed is None else {"passed_public_tests": one.passed}
            print(json.dumps(one.as_json() if trace else {"source": one.source, "prediction": one.prediction, **cut}))
        else:
            print(printable(one.prediction) if sys.stdout.isatty() else one.prediction)
