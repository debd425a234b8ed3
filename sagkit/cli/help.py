"""The Typer command class that builds `--help` from `help.toml`, and suggests the next command."""

import re
import shlex
import sys
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import typer
from typer.core import TyperCommand

from sagkit.cli.verify import UNTRUSTED
from sagkit.core.jobs import job
from sagkit.core.progress import note
from sagkit.languages.table import LANGUAGE_NAMES

_GUIDE = tomllib.loads(files("sagkit.cli").joinpath("help.toml").read_text("utf-8"))


def _describe(parameter: Any, own_entry: Mapping[str, str]) -> None:
    """Give a parameter its placeholder, its help and the heading that it is listed under."""
    own_heading = "Arguments" if parameter.param_type_name == "argument" else "Options"
    for heading, table in [(own_heading, own_entry), *_GUIDE["groups"].items()]:
        for key, text in table.items():
            name, _, placeholder = key.partition(" ")
            if name == parameter.opts[0]:
                parameter.metavar, parameter.rich_help_panel = placeholder or None, heading
                parameter.help = text.replace("$LANGUAGES", LANGUAGE_NAMES)
                return
    raise KeyError(f"help.toml does not describe {parameter.opts[0]}")


def _reading_flags(context: Any) -> str:
    """The flags that the command read its data with, which the next command needs too."""
    carried = {*(key.split()[0] for key in _GUIDE["groups"]["Reading data"]), "--language"}
    return "".join(
        f" {parameter.opts[0]} {shlex.quote(str(value))}"
        for parameter in context.command.params
        if parameter.opts[0] in carried and (value := context.params[parameter.name]) != parameter.default
    )


class Command(TyperCommand):
    """A command with an entry in `help.toml`.

    Its `next` line is filled from its parameters and from any dict that its function returns. The key `case` in that
    dict chooses among several `next` lines.
    """

    @property
    def entry(self) -> Any:
        return _GUIDE.get(str(self.name)) or _GUIDE[f"data {self.name}"]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for parameter in self.params:
            _describe(parameter, self.entry)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {heading: [] for heading in _GUIDE["groups"]}
        for parameter in self.get_params(ctx):
            sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(parameter.get_help_record(ctx))
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in self.entry["examples"].splitlines()))

    def invoke(self, ctx: Any) -> None:
        with job() as cleanups:
            try:
                values = ctx.params | (super().invoke(ctx) or {})
            except typer.Exit as ending:
                for cleanup in cleanups if ending.exit_code == UNTRUSTED else ():  # The command has finished.
                    cleanup()
                raise
            sys.stdout.flush()
        template = self.entry["next"][values["case"]] if "case" in values else self.entry["next"]
        names = set(re.findall(r"\{(\w+)}", template)) - {"reading"}
        if not values.get("as_json") and all(values.get(name) for name in names):
            quoted = {name: shlex.quote(str(values[name])) for name in names}
            note("Next: " + template.format(**quoted, reading=_reading_flags(ctx)))
