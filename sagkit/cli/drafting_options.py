"""Shared command-line options for sampling, the test-time budget and OpenAI-compatible servers."""

from typing import Annotated

import typer

from sagkit.cli.options import Given, option, option_group
from sagkit.core.errors import SagkitError

ServedModel = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model's name at --server.")]

_SAMPLING = {
    "temperature": option(
        float | None,
        None,
        "The sampling temperature; 0 is greedy. [default: 0, or 0.8 with --top-p or --candidates]",
        metavar="T",
    ),
    "top_p": option(
        float, 1.0, "Nucleus sampling: keep the likeliest tokens whose probabilities add up to P.", metavar="P"
    ),
    "candidates": option(int, 1, "How many answers to sample for each row.", metavar="N"),
}
Budget = Annotated[
    int | None, typer.Option(metavar="N", help="Write up to N candidates for a row, until one passes its public tests.")
]
Resample = Annotated[
    bool, typer.Option("--resample", help="With --budget, sample whole new answers instead of repairing.")
]
_SERVING = {
    "server": option(str | None, None, "Draft through this OpenAI-compatible server.", metavar="URL"),
    "system": option(str | None, None, "A system prompt for the server.", metavar="TEXT"),
    "concurrency": option(int | None, None, "How many requests to send at once. [default: 8]", metavar="N"),
    "max_tokens": option(
        int | None, None, "The most tokens that the server may write for an answer. [default: 1024]", metavar="N"
    ),
}

samples = option_group("sampling", _SAMPLING)
samples_by_seed = option_group(
    "sampling", _SAMPLING | {"seed": option(int, 0, "The random seed for sampling.", metavar="N")}
)
serves = option_group("serving", _SERVING)


def server_settings(serving: Given, model: str | None) -> Given | None:
    """The keywords of `Server`, if one was named."""
    given = serving | ({"model": model} if model else {})
    if "server" in given:
        return {"url": given.pop("server"), **given}
    if given:
        raise SagkitError(f"--{next(iter(given)).replace('_', '-')} goes with --server. Add it, or leave this out.")
    return None
