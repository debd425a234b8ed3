"""`sagkit data`: list, download, show, split, merge and audit datasets."""

import json
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.data_display import show_audit, show_catalogue, show_description, show_saved
from sagkit.cli.extract import extract
from sagkit.cli.help import Command
from sagkit.core.storage import require_free

data_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Fetch, split, merge and audit datasets.")


@data_app.command("list", cls=Command)
def list_(as_json: options.AsJson = False) -> None:
    """List the catalogue of benchmarks that sagkit can load by name."""
    entries = sagkit.list_data()
    if as_json:
        print(json.dumps(entries, indent=2))
    else:
        show_catalogue(entries)


@data_app.command(cls=Command)
@options.option_groups(reading=options.Reading)
def get(
    data: str,
    output: options.Output,
    language: str | None = None,
    as_json: options.AsJson = False,
    *,
    reading: options.Given,
) -> None:
    """Save a catalogue entry, or any other data, as a dataset folder."""
    require_free(output)
    loaded = sagkit.load_data(data, language=language, **reading)
    sagkit.save_data(loaded, output)
    show_saved(loaded, output, as_json)


data_app.command(cls=Command)(extract)


@data_app.command(cls=Command)
@options.option_groups(reading=options.Reading)
def show(
    data: str,
    rows: Annotated[int, typer.Option(min=0)] = 2,
    language: str | None = None,
    as_json: options.AsJson = False,
    *,
    reading: options.Given,
) -> None:
    """Show what a dataset is, and its first rows. A catalogue name alone is described without a download."""
    entry = None if reading else next((entry for entry in sagkit.list_data() if entry["name"] == data), None)
    description = entry or sagkit.describe_data(sagkit.load_data(data, language=language, **reading), rows)
    if as_json:
        print(json.dumps(description, indent=2, default=str))
    else:
        show_description(description)


@data_app.command(cls=Command)
@options.option_groups(reading=options.Reading)
def split(
    data: str,
    output: options.Output,
    validation: float | None = None,
    test: float | None = None,
    seed: int = 0,
    language: str | None = None,
    as_json: options.AsJson = False,
    *,
    reading: options.Given,
) -> None:
    """Hold out validation and test splits from train, keeping each problem's rows together."""
    require_free(output)
    result = sagkit.split_data(
        sagkit.load_data(data, language=language, **reading), validation=validation, test=test, seed=seed
    )
    sagkit.save_data(result, output)
    show_saved(result, output, as_json)


@data_app.command(cls=Command)
@options.option_groups(reading=options.Reading)
def merge(
    datasets: list[str],
    output: options.Output,
    separate_groups: Annotated[bool, typer.Option("--separate-groups")] = False,
    language: str | None = None,
    as_json: options.AsJson = False,
    *,
    reading: options.Given,
) -> None:
    """Join several datasets into one, split by split."""
    require_free(output)
    loaded = [sagkit.load_data(data, **reading) if reading else data for data in datasets]
    result = sagkit.merge_data(loaded, language=language, separate_groups=separate_groups)
    sagkit.save_data(result, output)
    show_saved(result, output, as_json)


@data_app.command(cls=Command)
@options.option_groups(reading=options.Reading)
def audit(
    data: str,
    language: str | None = None,
    similarity: float | None = None,
    tokenizer: Annotated[str | None, typer.Option("--tokenizer", "--model")] = None,
    max_input_tokens: int = 512,
    max_output_tokens: int = 512,
    as_json: options.AsJson = False,
    *,
    reading: options.Given,
) -> dict[str, str]:
    """Report leaks between splits, duplicates, targets that do not parse, and lengths."""
    from sagkit.data.overlap.minhash import SIMILARITY

    report = sagkit.audit.typed(
        sagkit.load_data(data, language=language, **reading),
        language=language,
        similarity=SIMILARITY if similarity is None else similarity,
        tokenizer=tokenizer,
        max_input_tokens=max_input_tokens,
        max_output_tokens=max_output_tokens,
    )
    if as_json:
        print(json.dumps(report.as_dict(), indent=2))
    else:
        show_audit(report)
    leaks = any(counts.group or any(counts.near.values()) for counts in report.overlap.values())
    repeats = "train" in report.duplicates and report.duplicates["train"].near
    if "train" not in report.splits:
        return {"case": "held out"}
    if report.unanswered["train"] == report.splits["train"] and not (leaks or repeats):
        return {"case": "no answers"}
    return {"case": "both" if leaks and repeats else "leaks" if leaks else "repeats" if repeats else "clean"}
