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


@options.option_groups(judging=options.Judging, guiding=options.Guiding)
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
    guiding: options.Given,
) -> None:
    """Check translations without tests: run each beside its source on generated inputs."""
    execute = sagkit.Execution(**judging)
    result = sagkit.verify.typed(
        file,
        pair,
        source_column=source_column,
        prediction_column=prediction_column,
        seed=seed,
        execute=execute,
        **guiding,
    )
    at_edges = result.differs_at_edges
    if as_json:
        print(json.dumps(result.as_dict(), indent=2))
    else:
        for row in sorted(result.rows, key=lambda row: (row.verdict, not row.at_edges)):
            if row.reason or any(own and own.missed for own in (row.source_coverage, row.translation_coverage)):
                print(printable(f"{row.id}: {row.verdict}: {row.words}"))
        edges = f" ({at_edges} only at the edges)" * bool(at_edges)
        print(f"{result.agrees} agree, {result.differs} differ{edges} and {result.unverified} are unverified.")
    if fails(fail_on, ordinary=result.differs - at_edges, at_edges=at_edges, unverified=result.unverified):
        raise typer.Exit(UNTRUSTED)
