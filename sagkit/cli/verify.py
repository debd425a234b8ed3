"""`sagkit verify`: differential testing of translations against their sources."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import sagkit
from sagkit.cli import options
from sagkit.core.progress import printable

# The exit status. 1 means an error, and 2 a usage mistake.
UNTRUSTED = 3
FailOn = Literal["ordinary", "differs", "unverified", "never"]


def fails(fail_on: FailOn, *, ordinary: int, at_edges: int, unverified: int) -> bool:
    """Whether a command should end in failure, given how many translations have each kind of verdict."""
    counted = {"never": 0, "ordinary": ordinary, "differs": ordinary + at_edges}
    return bool(counted.get(fail_on, ordinary + at_edges + unverified))


@options.option_groups(judging=options.Judging)
def verify(
    file: Path,
    pair: Annotated[str, typer.Option()],
    source_column: str = "source",
    prediction_column: str = "prediction",
    seed: int = 0,
    fail_on: FailOn = "differs",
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
    at_edges = sum(row.at_edges for row in result.rows)
    if fails(fail_on, ordinary=result.differs - at_edges, at_edges=at_edges, unverified=result.unverified):
        raise typer.Exit(UNTRUSTED)
