"""Command-line options that several commands share. Their help is in `help.toml`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import sagkit
from sagkit.core.errors import SagkitError

if TYPE_CHECKING:
    from datasets import DatasetDict

Output = Annotated[Path, typer.Option("-o", "--output")]
OptionalOutput = Annotated[Path | None, typer.Option("-o", "--output")]
OptionalArgument = Annotated[str | None, typer.Argument()]
Assignments = Annotated[list[str] | None, typer.Option("--set")]
Repair = Annotated[bool, typer.Option("--repair")]
Verify = Annotated[bool, typer.Option("--verify")]
Resample = Annotated[bool, typer.Option("--resample")]
Unsandboxed = Annotated[bool, typer.Option("--unsafe-no-sandbox")]
AsJson = Annotated[bool, typer.Option("--json")]

Command = Callable[..., Any]
# The options of a group that the user changed, as keyword arguments.
Given = dict[str, Any]


def option_groups(**groups: type) -> Callable[[Command], Command]:
    """A decorator that adds each dataclass's fields to a command's options.

    Those that the user changed arrive as one dictionary for each group, in the keyword argument of its name.
    """
    members = {name: inspect.signature(group).parameters.values() for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> Any:
            given = {
                name: {
                    option.name: value for option in group if (value := arguments.pop(option.name)) != option.default
                }
                for name, group in members.items()
            }
            return command(**arguments, **given)

        parameters = [own for own in inspect.signature(command).parameters.values() if own.name not in groups]
        parameters += [option for group in members.values() for option in group]
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


@dataclass(kw_only=True)
class Reading:
    """The keywords of `load_data`."""

    from_folder: Annotated[Path | None, typer.Option("--from")] = None
    targets: Path | None = None
    source_column: str = "source"
    target_column: str = "target"
    group_column: str | None = None
    source_template: str | None = None
    quoting: str | None = None


@dataclass(kw_only=True)
class Training:
    """The keywords that `train` and `run_experiment` share."""

    data: str | None = None
    language: str | None = None
    model: str | None = None
    retriever: str | None = None
    recipe: str | None = None


@dataclass(kw_only=True)
class Sampling:
    temperature: float | None = None
    top_p: float = 1.0
    candidates: int = 1


@dataclass(kw_only=True)
class SeededSampling(Sampling):
    seed: int = 0


@dataclass(kw_only=True)
class Serving:
    server: str | None = None
    system: str | None = None
    concurrency: int | None = None
    max_tokens: int | None = None


@dataclass(kw_only=True)
class Sharding:
    """The keywords of `Sharding`."""

    executor: Literal["local", "ray", "slurm"] | None = None
    workers: int | None = None
    worker_cpus: int | None = None
    worker_gpus: int | None = None
    worker_memory: int | None = None
    shard_rows: int | None = None
    shard_folder: Path | None = None


@dataclass(kw_only=True)
class Judging:
    """The keywords of `Execution` that every command which runs code takes."""

    timeout: float | None = None
    memory: int | None = None
    tolerance: float | None = None
    jobs: int | None = None
    libraries: Annotated[list[str] | None, typer.Option("--library")] = None
    unsafe_no_sandbox: Unsandboxed = False


@dataclass(kw_only=True)
class Guiding:
    """The keywords that tell `verify` and `translate` what the sources need, and which inputs they are meant for."""

    examples: Annotated[list[str] | None, typer.Option("--example")] = None
    preconditions: Annotated[list[str] | None, typer.Option("--precondition")] = None
    include_paths: Annotated[list[Path] | None, typer.Option("--include", "-I")] = None
    class_path: Annotated[list[Path] | None, typer.Option("--class-path")] = None


@dataclass(kw_only=True)
class Testing(Judging):
    """All keywords of `Execution`, and the flag that turns it on."""

    execute: Annotated[bool, typer.Option("--execute")] = False
    k: Annotated[list[int] | None, typer.Option("--k", "-k")] = None
    check_references: Annotated[bool, typer.Option("--check-references")] = False
    skip_untested: Annotated[bool, typer.Option("--skip-untested")] = False
    sql_rules: Literal["sagkit", "spider", "bird"] | None = None
    aixbench: Path | None = None


@dataclass(kw_only=True)
class Scoring:
    """The keywords that `evaluate`, `score_file` and `compare` share."""

    split: str | None = None
    protocol: str | None = None
    language: str | None = None
    unadjusted: Annotated[bool, typer.Option("--unadjusted")] = False
    resamples: int = 1000
    seed: int = 0


@dataclass(kw_only=True)
class FileScoring(Scoring):
    references: list[Path] | None = None
    reference_column: str | None = None
    prediction_column: str | None = None


def server_settings(serving: Given, model: str | None) -> Given | None:
    """The keywords of `Server`, if one was named."""
    given = serving | ({"model": model} if model else {})
    if "server" in given:
        return {"url": given.pop("server"), **given}
    if given:
        raise SagkitError(f"--{next(iter(given)).replace('_', '-')} goes with --server. Add it, or leave this out.")
    return None


def execution(testing: Given) -> "sagkit.Execution | None":
    settings = dict(testing)
    if settings.pop("execute", False):
        return sagkit.Execution(**settings)
    if settings:
        flag = next(iter(settings)).replace("_", "-").replace("libraries", "library")
        raise SagkitError(f"--{flag} goes with --execute. Add it, or leave this out.")
    return None


def optional_data(data: str | None, reading: Given, language: str | None = None) -> "DatasetDict | None":
    if reading and data is None:
        raise SagkitError("--from, --targets and the column options go with --data. Add it, or leave them out.")
    return None if data is None else sagkit.load_data(data, language=language, **reading)
