"""The options for sampling, and for drafting through a server."""

from typing import Annotated, Any

import typer

from sagkit.cli.options import option, option_group
from sagkit.core.errors import SagkitError

Given = dict[str, Any]
ServedModel = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model's name at --server.")]

_SAMPLING = {
    "temperature": option(float | None, None, "Sample. [default: 0, or 0.8 with the next two]", metavar="T"),
    "top_p": option(float, 1.0, "Sample among the likeliest tokens that have this much probability.", metavar="P"),
    "candidates": option(int, 1, "Samples for each row.", metavar="N"),
}
Budget = Annotated[int | None, typer.Option(metavar="N", help="Try up to N candidates on a row's public tests.")]
Resample = Annotated[bool, typer.Option("--resample", help="Spend the budget on whole samples, and not on repairs.")]
_SERVING = {
    "server": option(str | None, None, "Draft through this OpenAI-compatible server.", metavar="URL"),
    "system": option(str | None, None, "A system prompt for the server.", metavar="TEXT"),
    "concurrency": option(int | None, None, "Requests at once. [default: 8]", metavar="N"),
    "max_tokens": option(int | None, None, "The server's limit for an answer. [default: 1024]", metavar="N"),
}

samples = option_group("sampling", _SAMPLING)
samples_by_seed = option_group("sampling", _SAMPLING | {"seed": option(int, 0, "For the sampling.", metavar="N")})
serves = option_group("serving", _SERVING)


def server_settings(serving: Given, model: str | None) -> Given | None:
    """The keywords of `Server`, if one was named."""
    given = serving | ({"model": model} if model else {})
    if "server" in given:
        return {"url": given.pop("server"), **given}
    if given:
        raise SagkitError(f"--{next(iter(given)).replace('_', '-')} goes with --server. Add it, or leave this out.")
    return None
