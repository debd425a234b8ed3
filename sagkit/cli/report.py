"""`sagkit report`: write an HTML page about a dataset, runs or an experiment."""

from pathlib import Path

import sagkit
from sagkit.cli import options
from sagkit.core.errors import SagkitError
from sagkit.core.progress import printable


@options.option_groups(reading=options.Reading)
def report(
    runs: list[str],
    output: options.Output,
    examples: int = 9,
    predictions: Path | None = None,
    language: str | None = None,
    *,
    reading: options.Given,
) -> None:
    """Write a self-contained HTML page about a dataset, runs or an experiment."""
    from sagkit import cards

    if (reading or language) and len(runs) > 1:
        raise SagkitError("--language, --from, --targets and the column options go with a single dataset.")
    subject = sagkit.load_data(runs[0], language=language, **reading) if reading or language else runs
    print(printable(f"Wrote {cards.report(subject, output, examples=examples, predictions=predictions)}."))
