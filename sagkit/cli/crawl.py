"""`sagkit crawl`: build a translation dataset from an online judge's submissions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.data_display import show_saved, show_token_lengths


@dataclass(kw_only=True)
class _Crawling:
    contests: str | None = None
    pairs: Annotated[list[str] | None, typer.Option("--pair")] = None
    condefects: Path | None = None
    codenet: Path | None = None
    permission: str | None = None
    base_url: str | None = None
    delay: float | None = None
    cache: Path | None = None
    offline: Annotated[bool, typer.Option("--offline")] = False
    verify: Annotated[bool, typer.Option("--verify")] = False
    unsafe_no_sandbox: options.Unsandboxed = False
    keep_handles: Annotated[bool, typer.Option("--keep-handles")] = False


@options.option_groups(flags=_Crawling)
def crawl(
    name: str,
    output: options.Output,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
    *,
    flags: options.Given,
) -> dict[str, Path]:
    """Build code translation datasets from an online judge's accepted submissions."""
    from sagkit.core.plugins import load_plugin
    from sagkit.core.settings import parse_assignments

    settings = {key.removeprefix(f"{name}."): value for key, value in parse_assignments(assignments or []).items()}
    saved = load_plugin("crawler", name)(**settings | flags).save(output)
    described = [{"dataset": str(folder), **sagkit.describe_data(data, 0)} for folder, data in saved.items()]
    if as_json:
        print(json.dumps({"datasets": described}, indent=2))
    else:
        for (folder, data), description in zip(saved.items(), described, strict=True):
            show_token_lengths(description)
            show_saved(data, folder, as_json=False)
    return {"output": next(iter(saved))}
