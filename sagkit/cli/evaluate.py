"""`sagkit evaluate`: generate answers for a dataset split, and score them."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import sagkit
from sagkit.cli import drafting_options, options, scoring_options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.score_display import show_evaluation
from sagkit.core.errors import SagkitError
from sagkit.core.storage import require_new_file, write_json_lines


@options.reads_data
@scoring_options.scores
@drafting_options.serves
@drafting_options.samples
def evaluate(
    run: options.RunOrServer = None,
    data: scoring_options.Data = None,
    split: scoring_options.Split = None,
    rounds: options.Rounds = None,
    hits: options.Hits = None,
    retrieval_rank: Annotated[int, typer.Option(metavar="K", help="Start from the K-th best retrieved row.")] = 1,
    oracle_rerank: Annotated[
        bool,
        typer.Option(
            "--oracle-rerank",
            help="An upper bound: rerank the 32 best retrieved rows by their CodeBLEU against the reference.",
        ),
    ] = False,
    masks: Annotated[
        Literal["reviewer", "none", "random", "confidence", "oracle"],
        typer.Option(help="What chooses the tokens to mask before each rewrite. oracle reads the reference."),
    ] = "reviewer",
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="T",
            help="Mask tokens whose probability of being right is below T. [default: as chosen on validation]",
        ),
    ] = None,
    budget: drafting_options.Budget = None,
    resample: drafting_options.Resample = False,
    retrieve_from: options.RetrieveFrom = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Save the predictions as JSON Lines.")
    ] = None,
    model: drafting_options.ServedModel = None,
    as_json: options.AsJson = False,
    *,
    sampling: options.Given,
    serving: options.Given,
    scoring: options.Given,
    reading: options.Given,
) -> None:
    """Generate answers with a run or a server and score them, by default on the run's test split."""
    if output is not None:
        require_new_file(output)
    keywords, rows = scoring_options.keywords(scoring), scoring_options.loaded(data, reading)
    keep_freed_memory()
    server = None if (served := drafting_options.server_settings(serving, model)) is None else sagkit.Server(**served)
    loaded = server if run is None else sagkit.load_run(run, retrieve_from=retrieve_from, server=server)
    if loaded is None or (run is None and retrieve_from):
        raise SagkitError("Name a RUN to evaluate. Only --server, with no retrieval, does without one.")
    keywords |= sampling | {"hits": hits, "oracle_rerank": oracle_rerank, "masks": masks, "threshold": threshold}
    keywords |= {"budget": budget, "resample": resample}
    result = sagkit.evaluate.typed(loaded, rows, split=split, rounds=rounds, retrieval_rank=retrieval_rank, **keywords)
    predictions = result.pop_predictions()
    if output is not None:
        write_json_lines(output, predictions, replace=False)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2))
    else:
        show_evaluation(result)
