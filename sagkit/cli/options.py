"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

DATA_HELP = "A catalogue name (see `sagkit data list`), a file, a folder or a Hub id."

DataArgument = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
DataOutput = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new dataset folder.")]
RunOrServer = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's folder or Hub id. With --server it may be left out.")
]
RetrieveFrom = Annotated[
    str | None, typer.Option(metavar="DATA", help="Retrieve from this data's train split, not the run's own.")
]
Model = Annotated[
    str | None, typer.Option("--model", metavar="MODEL", help="A Hub id, a checkpoint or run folder, or scratch.")
]
Retriever = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What finds the first draft: a retriever run, a sentence encoder, or bm25."),
]
Recipe = Annotated[str | None, typer.Option(metavar="NAME", help="A shipped recipe's name, or a TOML file.")]
FromFolder = Annotated[
    Path | None, typer.Option("--from", metavar="DIR", help="A catalogue entry's upstream files, already on disk.")
]
Targets = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="DATA's targets: a text file aligned with it, or a folder of programs."),
]
SourceColumn = Annotated[str, typer.Option(metavar="NAME", help="The column with the requirement or source program.")]
TargetColumn = Annotated[str, typer.Option(metavar="NAME", help="The column with the code.")]
GroupColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column that marks rows of one problem.")]
SourceTemplate = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Make the source from several columns, as in '{title}\\n{body}'.")
]
Quoting = Annotated[
    str | None, typer.Option(metavar="csv|none", help="Whether a table's quote marks enclose cells, or are as typed.")
]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")]
Rounds = Annotated[
    int | None, typer.Option(metavar="N", help="Answer after N rewrites, not the number that validation chose.")
]
Hits = Annotated[
    int | None,
    typer.Option(metavar="N", help="Pick among the drafts from N hits, not the number that validation chose."),
]
DataLanguage = Annotated[
    str | None, typer.Option(metavar="NAME", help="The answers' language, or SOURCE:TARGET for a translation.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

Command = Callable[..., Any]
Reading = dict[str, Any]
_READING = {
    "from_folder": (FromFolder, None),
    "targets": (Targets, None),
    "source_column": (SourceColumn, "source"),
    "target_column": (TargetColumn, "target"),
    "group_column": (GroupColumn, None),
    "source_template": (SourceTemplate, None),
    "quoting": (Quoting, None),
}


def option(kind: Any, default: Any, about: str, *names: str, metavar: str | None = None) -> tuple[Any, Any]:
    """A member of an `option_group`."""
    return Annotated[kind, typer.Option(*names, metavar=metavar, help=about)], default


def option_group(argument: str, group: Mapping[str, tuple[Any, Any]]) -> Callable[[Command], Command]:
    """A decorator that gives a command a `group` of options, each a type and a default.

    Those that the user changed arrive as one dictionary, in the command's keyword `argument`.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> Any:
            given = {name: arguments.pop(name) for name in group}
            return command(
                **arguments, **{argument: {name: value for name, value in given.items() if value != group[name][1]}}
            )

        parameters = [one for one in inspect.signature(command).parameters.values() if one.name != argument] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for name, (kind, default) in group.items()
        ]
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {one.name: one.annotation for one in parameters}
        return wrapper

    return decorate


# The keywords of `load_data`.
reads_data = option_group("reading", _READING)
