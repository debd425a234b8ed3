"""`sagkit report`: write an HTML page about runs or an experiment."""

from pathlib import Path
from typing import Annotated

import typer

from sagkit.core.progress import printable


def report(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run folders or Hub ids, or an experiment's folder.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.html", help="The page to write.")],
    examples: Annotated[int, typer.Option(metavar="N", help="Rows to show from each run; 0 for none.")] = 9,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the examples from this file, which `sagkit evaluate -o` wrote."),
    ] = None,
) -> None:
    """Write a self-contained HTML page of scores, charts and examples."""
    from sagkit import cards

    print(printable(f"Wrote {cards.report(runs, output, examples=examples, predictions=predictions)}."))
