"""`sagkit score`: compute metrics for a file of predictions."""

import json
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options, scoring_options
from sagkit.cli.score_display import show_scores


@options.reads_data
@scoring_options.scores
def score(
    predictions: Annotated[
        Path,
        typer.Option(metavar="FILE", help="One prediction a line, or JSON Lines with `prediction` or `completion`."),
    ],
    references: scoring_options.References = None,
    reference_column: scoring_options.ReferenceColumn = None,
    prediction_column: scoring_options.PredictionColumn = None,
    data: scoring_options.Data = None,
    split: scoring_options.Split = None,
    as_json: options.AsJson = False,
    *,
    scoring: options.Given,
    reading: options.Given,
) -> None:
    """Score predictions from any model: BLEU, exact match, CodeBLEU and pass@k, with intervals."""
    keywords, rows = scoring_options.keywords(scoring), scoring_options.loaded(data, reading)
    keywords["prediction_column"] = prediction_column
    result = sagkit.score_file.typed(
        predictions, references or (), reference_column=reference_column, data=rows, split=split, **keywords
    )
    if as_json:
        print(json.dumps(result.as_dict(), indent=2))
    else:
        show_scores(result)
        print(result.signature)
