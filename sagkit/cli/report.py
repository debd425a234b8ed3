"""`sagkit report`: write an HTML page about runs or an experiment."""

from pathlib import Path

from sagkit.cli import options
from sagkit.core.progress import printable


def report(runs: list[str], output: options.Output, examples: int = 9, predictions: Path | None = None) -> None:
    """Write a self-contained HTML page of scores, charts and examples."""
    from sagkit import cards

    print(printable(f"Wrote {cards.report(runs, output, examples=examples, predictions=predictions)}."))
