"""`sagkit experiment`: train and compare a grid of methods, settings and seeds."""

from sagkit.cli import options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.comparison_display import Format, show_comparison


@options.option_groups(training=options.Training, reading=options.Reading)
def experiment(
    name: str,
    output: options.Output,
    assignments: options.Assignments = None,
    form: Format = "table",
    as_json: options.AsJson = False,
    *,
    training: options.Given,
    reading: options.Given,
) -> None:
    """Train a grid of methods, settings and seeds, and compare them. Run it again to resume."""
    from sagkit.core.settings import parse_assignments

    settings = parse_assignments(assignments or [])

    from sagkit.core.processes import rank_and_world_size
    from sagkit.trainers import run_experiment

    keep_freed_memory()
    result = run_experiment.typed(name, output, settings=settings, **training, **reading)
    if rank_and_world_size()[0] == 0:
        show_comparison(result, "json" if as_json else form)
