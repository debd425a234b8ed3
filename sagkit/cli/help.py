"""The Typer command class that groups flags and adds examples in `--help`, and suggests the next command."""

import re
import shlex
import tomllib
from importlib.resources import files
from typing import Any

from typer.core import TyperCommand

from sagkit.core.progress import note

_GUIDE = tomllib.loads(files("sagkit.cli").joinpath("help.toml").read_text("utf-8"))


def _from_guide(context: Any, key: str) -> Any:
    return _GUIDE[context.command_path.partition(" ")[2]][key]


def _reading_flags(context: Any) -> str:
    """The flags that the command read its data with, which the next command needs too."""
    carried = {*_GUIDE["groups"]["Reading data"].split(), "--language"}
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

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = {flag: title for title, flags in _GUIDE["groups"].items() for flag in flags.split()}
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *_GUIDE["groups"])}
        for parameter in self.get_params(ctx):
            plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
            title = next((groups[flag] for flag in parameter.opts if flag in groups), plain)
            sections[title] += filter(None, [parameter.get_help_record(ctx)])
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in _from_guide(ctx, "examples").splitlines()))

    def invoke(self, ctx: Any) -> None:
        values = ctx.params | (super().invoke(ctx) or {})
        template = _from_guide(ctx, "next")[values["case"]] if "case" in values else _from_guide(ctx, "next")
        names = set(re.findall(r"\{(\w+)}", template)) - {"reading"}
        if not values.get("as_json") and all(values.get(name) for name in names):
            quoted = {name: shlex.quote(str(values[name])) for name in names}
            note("Next: " + template.format(**quoted, reading=_reading_flags(ctx)))
