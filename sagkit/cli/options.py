"""Command-line options that several commands share, and a decorator that adds a group of them."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

DATA_HELP = "A name from `sagkit data list`, a file, a folder or a Hub id."

DataArgument = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
DataOutput = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The new dataset folder.")]
RunOrServer = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="A trained run's folder or Hub id. With --server it may be left out."),
]
RetrieveFrom = Annotated[
    str | None,
    typer.Option(metavar="DATA", help="Retrieve drafts from this data's train split instead of the run's own."),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="The model to fine-tune: a Hub id, a checkpoint or run folder, or scratch for random weights.",
    ),
]
Retriever = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What retrieves similar training rows as first drafts: bm25, a sentence encoder, or a retriever run.",
    ),
]
Recipe = Annotated[
    str | None, typer.Option(metavar="NAME", help="Preset settings: a name from `sagkit recipes`, or a TOML file.")
]
FromFolder = Annotated[
    Path | None,
    typer.Option(
        "--from", metavar="DIR", help="Read a catalogue dataset's files from this folder instead of downloading them."
    ),
]
Targets = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        help="If DATA has only sources, their answers: a text file with one a line, or a folder of programs.",
    ),
]
SourceColumn = Annotated[str, typer.Option(metavar="NAME", help="The column with the requirement or source program.")]
TargetColumn = Annotated[str, typer.Option(metavar="NAME", help="The column with the answer's code.")]
GroupColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A column whose equal values mark rows that belong in the same split."),
]
SourceTemplate = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Make the source from several columns, as in '{title}\\n{body}'.")
]
Quoting = Annotated[
    str | None,
    typer.Option(
        metavar="csv|none", help="csv if quote marks in a table enclose cells, or none if they are part of the text."
    ),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
Rounds = Annotated[
    int | None, typer.Option(metavar="N", help="Rewrite the draft N times. [default: as chosen on validation]")
]
Hits = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Draft from each of the top N retrieved rows, and keep the best. [default: as chosen on validation]",
    ),
]
DataLanguage = Annotated[
    str | None, typer.Option(metavar="NAME", help="The answers' language, or SOURCE:TARGET for a translation.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

Command = Callable[..., Any]
# The options of an `option_group` that the user changed, as keyword arguments.
Given = dict[str, Any]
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

        parameters = [own for own in inspect.signature(command).parameters.values() if own.name != argument] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for name, (kind, default) in group.items()
        ]
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


# The keywords of `load_data`.
reads_data = option_group("reading", _READING)
