"""`sagkit compare`: paired significance tests between runs or prediction files."""

from typing import Annotated

import typer

import sagkit
from sagkit.cli import options, scoring_options
from sagkit.cli.comparison_display import Format, show_comparison


@options.reads_data
@scoring_options.scores
def compare(
    systems: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs or files of predictions. The first is the baseline.")
    ],
    references: scoring_options.References = None,
    reference_column: scoring_options.ReferenceColumn = None,
    prediction_column: scoring_options.PredictionColumn = None,
    data: scoring_options.Data = None,
    split: scoring_options.Split = None,
    form: Format = "table",
    as_json: options.AsJson = False,
    *,
    scoring: options.Given,
    reading: options.Given,
) -> None:
    """Compare systems on the same rows, with confidence intervals and a paired test."""
    keywords, rows = scoring_options.keywords(scoring), scoring_options.loaded(data, reading)
    keywords["prediction_column"] = prediction_column
    result = sagkit.compare.typed(
        systems, references or (), reference_column=reference_column, data=rows, split=split, **keywords
    )
    show_comparison(result, "json" if as_json else form)
