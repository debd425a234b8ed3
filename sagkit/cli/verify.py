"""`sagkit verify`: differential testing of translations against their sources."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import sagkit
from sagkit.cli import options, scoring_options
from sagkit.core.progress import printable

# The exit status. 1 means an error, and 2 a usage mistake.
UNTRUSTED = 3
FailOn = Annotated[
    Literal["differs", "unverified", "never"],
    typer.Option(help=f"Exit with status {UNTRUSTED} if any translation has this verdict, or a worse one."),
]


@scoring_options.judges
def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with `id`, `source` and `prediction`.")],
    pair: Annotated[str, typer.Option(metavar="SOURCE:TARGET", help="Two of cpp, java, csharp and python.")],
    source_column: options.SourceColumn = "source",
    prediction_column: Annotated[str, typer.Option(metavar="NAME", help="The translations' column.")] = "prediction",
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed for the generated inputs.")] = 0,
    fail_on: FailOn = "never",
    as_json: options.AsJson = False,
    *,
    judging: options.Given,
) -> None:
    """Check translations without tests: run each beside its source on generated inputs."""
    execute = sagkit.Execution(**judging)
    result = sagkit.verify.typed(
        file, pair, source_column=source_column, prediction_column=prediction_column, seed=seed, execute=execute
    )
    if as_json:
        print(json.dumps(result.as_dict(), indent=2))
    else:
        for row in sorted((row for row in result.rows if row.reason), key=lambda row: row.verdict):
            print(printable(f"{row.id}: {row.verdict}: {row.words}"))
        print(f"{result.agrees} agree, {result.differs} differ and {result.unverified} are unverified.")
    if fail_on != "never" and (result.differs or (fail_on == "unverified" and result.unverified)):
        raise typer.Exit(UNTRUSTED)
