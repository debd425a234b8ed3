"""Shared command-line options for metrics and for running code in the sandbox."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sagkit
from sagkit.cli.options import DATA_HELP, Given, option, option_group
from sagkit.core.errors import SagkitError
from sagkit.languages.table import LANGUAGE_NAMES

References = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="One reference a line, or a table; repeat it for more references a row."),
]
ReferenceColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The references' column, in --references or beside the predictions.")
]
PredictionColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The predictions' column.")]
Data = Annotated[str | None, typer.Option("--data", metavar="DATA", help=f"The rows to score on. {DATA_HELP}")]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The split to score on. [default: the first of test, validation and train]"),
]


_EXECUTION = {
    "k": option(list[int] | None, None, "Also give pass@K; repeatable.", "--k", "-k", metavar="K"),
    "timeout": option(float | None, None, "The time limit for each test. [default: 10]", metavar="SECONDS"),
    "memory": option(int | None, None, "The memory limit for each program. [default: 1024]", metavar="MIB"),
    "tolerance": option(
        float | None,
        None,
        "The error allowed in decimal numbers that a program prints. [default: 1e-6]",
        metavar="NUMBER",
    ),
    "jobs": option(int | None, None, "How many programs to run at once. [default: one for each core]", metavar="N"),
    "check_references": option(
        bool, False, "Also run the reference answers, which should all pass.", "--check-references"
    ),
    "libraries": option(
        list[str] | None, None, "An installed library that Python may import; repeatable.", "--library", metavar="NAME"
    ),
    "aixbench": option(Path | None, None, "Run AixBench's tests from this clone.", metavar="DIR"),
    "unsafe_no_sandbox": option(
        bool, False, "Run generated code outside the sandbox, with your files and network.", "--unsafe-no-sandbox"
    ),
}
_METRICS = {
    "protocol": option(
        str | None,
        None,
        "How BLEU and exact match tokenize code: strict, or a paper's way (conala, codexglue, skcoder, mariancg). "
        "[default: the data's, or conala]",
        metavar="NAME",
    ),
    "language": option(
        str | None, None, f"The code's language: {LANGUAGE_NAMES}. The first four add CodeBLEU.", metavar="NAME"
    ),
    "unadjusted": option(
        bool, False, "Also give CodeBLEU exactly as the codebleu package computes it.", "--unadjusted"
    ),
    "resamples": option(int, 1000, "The number of bootstrap samples, and of trials in the paired test.", metavar="N"),
    "seed": option(int, 0, "The random seed for the bootstrap, and for any sampling.", metavar="N"),
    "execute": option(bool, False, "Run the predictions against their tests, in a sandbox.", "--execute"),
}

scores = option_group("scoring", _METRICS | _EXECUTION)
judges = option_group(
    "judging", {name: flag for name, flag in _EXECUTION.items() if name not in ("k", "check_references", "aixbench")}
)


def keywords(scoring: Given) -> Given:
    """Convert the options to the keyword arguments of `evaluate`, `score_file` and `compare`."""
    running = {name: value for name, value in scoring.items() if name in _EXECUTION}
    if running and not scoring.get("execute"):
        flag = next(iter(running)).replace("_", "-").replace("libraries", "library")
        raise SagkitError(f"--{flag} goes with --execute. Add it, or leave this out.")
    others = {name: value for name, value in scoring.items() if name not in running}
    return others | {"execute": sagkit.Execution(**running) if scoring.get("execute") else None}


def loaded(data: str | None, reading: Given) -> Any:
    if reading and data is None:
        raise SagkitError("--from, --targets and the column options go with --data. Add it, or leave them out.")
    return None if data is None else sagkit.load_data(data, **reading)
