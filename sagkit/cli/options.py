"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_HELP = "A catalogue name (conala, hearthstone, demo), a file, a folder or a Hub id."

RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `sagkit train` wrote.")]
FromFolder = Annotated[
    Path | None,
    typer.Option("--from", metavar="DIR", help="A catalogue entry's upstream files, already on disk."),
]
SourceColumn = Annotated[str, typer.Option(metavar="NAME", help="The column with the requirement or source program.")]
TargetColumn = Annotated[str, typer.Option(metavar="NAME", help="The column with the code.")]
GroupColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column that marks rows of one problem.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")]
Rounds = Annotated[
    int | None,
    typer.Option(metavar="N", help="Answer after N rewrites, not the number that validation chose."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
