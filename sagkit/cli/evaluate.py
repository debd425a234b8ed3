"""`sagkit evaluate`: generate answers for a dataset split, and score them."""

import json
from dataclasses import dataclass
from typing import Annotated, Literal

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.allocator import keep_freed_memory
from sagkit.cli.score_display import show_evaluation
from sagkit.core.errors import SagkitError
from sagkit.core.storage import require_new_file, write_json_lines


@dataclass(kw_only=True)
class _Rewriting:
    rounds: int | None = None
    hits: int | None = None
    retrieval_rank: int = 1
    oracle_rerank: Annotated[bool, typer.Option("--oracle-rerank")] = False
    masks: Literal["reviewer", "none", "random", "confidence", "oracle"] = "reviewer"
    threshold: float | None = None
    budget: int | None = None
    resample: options.Resample = False
    repair: options.Repair = False
    verify: options.Verify = False


@options.option_groups(
    rewriting=_Rewriting,
    sampling=options.Sampling,
    serving=options.Serving,
    scoring=options.Scoring,
    testing=options.Testing,
    reading=options.Reading,
)
def evaluate(
    run: options.OptionalArgument = None,
    data: str | None = None,
    retrieve_from: str | None = None,
    output: options.OptionalOutput = None,
    model: str | None = None,
    as_json: options.AsJson = False,
    *,
    rewriting: options.Given,
    sampling: options.Given,
    serving: options.Given,
    scoring: options.Given,
    testing: options.Given,
    reading: options.Given,
) -> dict[str, str]:
    """Generate answers with a run or a server and score them, by default on the run's test split."""
    if output is not None:
        require_new_file(output)
    execute, rows = options.execution(testing), options.optional_data(data, reading, scoring.get("language"))
    keep_freed_memory()
    server = None if (served := options.server_settings(serving, model)) is None else sagkit.Server(**served)
    loaded = server if run is None else sagkit.load_run(run, retrieve_from=retrieve_from, server=server)
    if loaded is None or (run is None and retrieve_from):
        raise SagkitError("Name a RUN to evaluate. Only --server, with no retrieval, does without one.")
    result = sagkit.evaluate.typed(loaded, rows, execute=execute, **rewriting, **sampling, **scoring)
    predictions = result.pop_predictions()
    if output is not None:
        write_json_lines(output, predictions, replace=False)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2))
    else:
        show_evaluation(result)
    return {"case": "plain" if output is None else "saved"}
