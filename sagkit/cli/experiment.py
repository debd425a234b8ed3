"""`sagkit experiment`: train and compare a grid of methods, settings and seeds."""

from pathlib import Path
from typing import Annotated

import typer

from sagkit.cli import options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.comparison_display import Format, show_comparison


@options.reads_data
def experiment(
    name: Annotated[str, typer.Argument(metavar="EXPERIMENT", help="A shipped experiment's name, or a TOML file.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for its runs.")],
    data: Annotated[str | None, typer.Option("--data", metavar="DATA", help=options.DATA_HELP)] = None,
    language: options.DataLanguage = None,
    model: options.Model = None,
    retriever: options.Retriever = None,
    recipe: options.Recipe = None,
    assignments: options.Assignments = None,
    form: Format = "table",
    as_json: options.AsJson = False,
    *,
    reading: options.Given,
) -> None:
    """Train a grid of methods, settings and seeds, and compare them. Run it again to resume."""
    from sagkit.core.settings import parse_assignments

    settings = parse_assignments(assignments or [])

    from sagkit.core.processes import rank_and_world_size
    from sagkit.trainers import run_experiment

    keep_freed_memory()
    result = run_experiment.typed(
        name,
        output,
        data,
        model=model,
        retriever=retriever,
        recipe=recipe,
        settings=settings,
        language=language,
        **reading,
    )
    if rank_and_world_size()[0] == 0:
        show_comparison(result, "json" if as_json else form)
