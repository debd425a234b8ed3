"""`sagkit data extract`: rows from source files and repositories."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.data_display import show_saved
from sagkit.core.progress import aligned, printable
from sagkit.core.storage import require_free


def _show_counts(title: str, counts: Mapping[str, int]) -> None:
    lines = aligned([[f"{count:,}", label] for label, count in counts.items()], right=[0])
    print(printable("\n  ".join([title, *lines])))


@options.option_groups(judging=options.Judging)
def extract(
    paths: list[Path],
    output: options.Output,
    languages: Annotated[list[str] | None, typer.Option("--language")] = None,
    pairs: Literal["docstring"] | None = None,
    max_lines: Annotated[int, typer.Option(min=1)] = 200,
    as_json: options.AsJson = False,
    *,
    judging: options.Given,
) -> dict[str, str]:
    """Turn source files into rows: each function, with the code that it needs to run alone."""
    from sagkit.cards.bars import counted
    from sagkit.data.schema.record import record_of
    from sagkit.data.schema.rows import column

    require_free(output)
    execute = sagkit.Execution(**judging)
    data = sagkit.extract(paths, languages=languages or (), pairs=pairs, max_lines=max_lines, execute=execute)
    sagkit.save_data(data, output)
    if not as_json:
        step, rows = record_of(data)["steps"][-1], data["train"]
        skipped, left_out = step["summary"]["skipped_files"], sum(step["dropped"].values())
        _show_counts(
            f"Read {counted(step['summary']['files'], 'file')}, and skipped {sum(skipped.values()):,}.", skipped
        )
        _show_counts(f"Found {counted(len(rows) + left_out, 'function')}, and left out {left_out:,}.", step["dropped"])
        kinds = zip(
            column(rows, "target_language" if pairs else "source_language"), column(rows, "licence"), strict=True
        )
        kept = Counter(f"{language}, {licence or 'licence unknown'}" for language, licence in kinds)
        _show_counts(f"Kept {len(rows):,}.", dict(kept.most_common()))
    show_saved(data, output, as_json)
    if pairs:
        return {"case": "pairs"}
    if not (source := record_of(data)["source_language"]):
        return {"case": "mixed"}
    target = next((name.partition(":")[2] for name in languages or () if ":" in name), None)
    return {"case": "sources", "pair": f"{source}:{target or ('java' if source == 'python' else 'python')}"}
