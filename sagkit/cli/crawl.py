"""`sagkit crawl`: build a translation dataset from an online judge's submissions."""

import json
from pathlib import Path
from typing import Annotated

import typer

import sagkit
from sagkit.cli import options
from sagkit.cli.data_display import show_saved, show_token_lengths
from sagkit.cli.options import option

_SETTINGS = {
    "contests": option(
        str | None, None, "Contest ids and ranges. [default: all of ConDefects, or else abc150-abc233]", metavar="LIST"
    ),
    "pairs": option(
        list[str] | None,
        None,
        "Two of python, java, csharp and cpp; repeatable. [default: java:python for ConDefects, or else cpp:python]",
        "--pair",
        metavar="A:B",
    ),
    "condefects": option(
        Path | None, None, "Read ConDefects' archive or clone. [default: download it]", metavar="PATH"
    ),
    "codenet": option(Path | None, None, "Read Project CodeNet's folder or archive.", metavar="PATH"),
    "permission": option(
        str | None, None, "Crawl the live site, stating that you have AtCoder's consent.", metavar="TEXT"
    ),
    "base_url": option(str | None, None, "Crawl this server instead of atcoder.jp.", metavar="URL"),
    "delay": option(float | None, None, "The wait between requests. [default: 2]", metavar="SECONDS"),
    "cache": option(Path | None, None, "Where fetched pages are kept. [default: in $SAGKIT_CACHE]", metavar="DIR"),
    "offline": option(bool, False, "Build from the pages in --cache, and fetch nothing.", "--offline"),
    "verify": option(
        bool, False, "Keep only programs that pass the problem's sample tests in the sandbox.", "--verify"
    ),
    "unsafe_no_sandbox": option(
        bool,
        False,
        "With --verify, run programs outside the sandbox, with your files and network.",
        "--unsafe-no-sandbox",
    ),
    "keep_handles": option(bool, False, "Add columns with each program's author.", "--keep-handles"),
}


@options.option_group("flags", _SETTINGS)
def crawl(
    name: Annotated[str, typer.Argument(metavar="SITE", help="atcoder, or a plugin's name.")],
    output: options.DataOutput,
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
