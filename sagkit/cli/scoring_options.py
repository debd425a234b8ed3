"""The options of `score`, `evaluate` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sagkit
from sagkit.cli.options import DATA_HELP, Reading, option, option_group
from sagkit.core.errors import SagkitError
from sagkit.languages.table import LANGUAGE_NAMES

Scoring = dict[str, Any]

References = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="One reference a line, or a table; repeat it for more references a row."),
]
ReferenceColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The references' column, in --references or beside the predictions.")
]
PredictionColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The predictions' column.")]
Data = Annotated[str | None, typer.Option("--data", metavar="DATA", help=f"The rows to score on. {DATA_HELP}")]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="[default: the first of test, validation and train]")]


_EXECUTION = {
    "k": option(list[int] | None, None, "Also give pass@K; repeatable.", "--k", "-k", metavar="K"),
    "timeout": option(float | None, None, "For each test. [default: 10]", metavar="SECONDS"),
    "memory": option(int | None, None, "For each program. [default: 1024]", metavar="MIB"),
    "tolerance": option(float | None, None, "For decimals in output. [default: 1e-6]", metavar="NUMBER"),
    "jobs": option(int | None, None, "Programs to run at once. [default: one a core]", metavar="N"),
    "check_references": option(bool, False, "Also run the references, to check the harness.", "--check-references"),
    "libraries": option(
        list[str] | None, None, "An installed library that Python may import; repeatable.", "--library", metavar="NAME"
    ),
    "aixbench": option(Path | None, None, "Run AixBench's tests from this clone.", metavar="DIR"),
    "unsafe_no_sandbox": option(bool, False, "Let generated code do whatever you can.", "--unsafe-no-sandbox"),
}
_METRICS = {
    "protocol": option(
        str | None,
        None,
        "strict, conala, codexglue, skcoder or mariancg. [default: the data's, or conala]",
        metavar="NAME",
    ),
    "language": option(str | None, None, f"{LANGUAGE_NAMES}. The first four add CodeBLEU.", metavar="NAME"),
    "unadjusted": option(bool, False, "Also give CodeBLEU as the codebleu package has it.", "--unadjusted"),
    "resamples": option(int, 1000, "Bootstrap samples, and trials of the paired test.", metavar="N"),
    "seed": option(int, 0, "For the resampling, and any sampling.", metavar="N"),
    "execute": option(bool, False, "Run the predictions against their tests, in a sandbox.", "--execute"),
}

scores = option_group("scoring", _METRICS | _EXECUTION)
judges = option_group(
    "judging", {n: one for n, one in _EXECUTION.items() if n not in ("k", "check_references", "aixbench")}
)


def keywords(scoring: Scoring) -> dict[str, Any]:
    """The options as the Python functions take them."""
    running = {name: value for name, value in scoring.items() if name in _EXECUTION}
    if running and not scoring.get("execute"):
        flag = next(iter(running)).replace("_", "-").replace("libraries", "library")
        raise SagkitError(f"--{flag} goes with --execute. Add it, or leave this out.")
    others = {name: value for name, value in scoring.items() if name not in running}
    return others | {"execute": sagkit.Execution(**running) if scoring.get("execute") else None}


def loaded(data: str | None, reading: Reading) -> Any:
    if reading and data is None:
        raise SagkitError("--from, --targets and the column options go with --data. Add it, or leave them out.")
    return None if data is None else sagkit.load_data(data, **reading)
