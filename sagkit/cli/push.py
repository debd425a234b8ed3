"""`sagkit push`, and other commands' `--push`: publish on the Hugging Face Hub."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sagkit.cli import options
from sagkit.cli.options import Given
from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, printable

if TYPE_CHECKING:
    from sagkit.cards.publishing import PushResult

Push = Annotated[str | None, typer.Option("--push")]


@dataclass(kw_only=True)
class Publishing:
    public: Annotated[bool, typer.Option("--public")] = False
    licence: Annotated[str | None, typer.Option("--licence", "--license")] = None
    rights: str | None = None
    keep_card: Annotated[bool, typer.Option("--keep-card")] = False
    overwrite: Annotated[bool, typer.Option("--overwrite")] = False
    allow_secrets: Annotated[bool, typer.Option("--allow-secrets")] = False


@dataclass(kw_only=True)
class RunPublishing(Publishing):
    include_memory: Annotated[bool, typer.Option("--include-memory")] = False
    dataset: str | None = None


def _flags(publishing: Given) -> list[str]:
    return [f"--{key.replace('_', '-')}{'' if value is True else f'={value}'}" for key, value in publishing.items()]


def check_early(repo_id: str | None, kind: str, publishing: Given, data: Callable[[], Any]) -> None:
    """Check a --push before the command's long work starts. `data` is read only if its rights matter."""
    if repo_id is None:
        if publishing:
            raise SagkitError(f"{_flags(publishing)[0].partition('=')[0]} goes with --push REPO_ID. Add it.")
        return
    from sagkit.cards import check_push

    shows_rows = publishing.get("public") and (kind == "dataset" or publishing.get("include_memory"))
    check_push(repo_id, kind, data() if shows_rows else None, **publishing)


def _in_brief(result: "PushResult") -> str:
    size = sum(result["files"].values())
    shown = f"{size / 1e3:.1f} kB" if size < 1e5 else f"{size / 1e6:,.1f} MB"
    return f"the {result['visibility']} {result['kind']} {result['repo_id']}: {len(result['files'])} files, {shown}"


def push_result(folder: Path, repo_id: str | None, publishing: Given) -> None:
    """Push what a command has saved. Stdout stays that command's own."""
    if repo_id is None:
        return
    from sagkit import cards

    try:
        result = cards.push(folder, repo_id, **publishing)
    except SagkitError as error:
        command = shlex.join(["sagkit", "push", str(folder), repo_id, *_flags(publishing)])
        raise SagkitError(f"{error}\n{folder} is saved and whole. To push it: {command}") from None
    note(f"Pushed {_in_brief(result)}.\n{result['url']}")


@options.option_groups(publishing=RunPublishing)
def push(
    folder: Path,
    repo_id: str,
    dry_run: Annotated[bool, typer.Option("--dry-run")] = False,
    as_json: options.AsJson = False,
    *,
    publishing: Given,
) -> dict[str, str]:
    """Publish a dataset or a run on the Hugging Face Hub, privately unless --public."""
    from sagkit import cards

    result = cards.push(folder, repo_id, dry_run=dry_run, **publishing)
    if as_json:
        print(json.dumps(result, indent=2))
        return {"case": result["kind"]}
    print(f"{'Would push' if dry_run else 'Pushed'} {_in_brief(result)}.")
    for name, size in (result["files"] | dict.fromkeys(result["removed"])).items():
        print(printable(f"{'removed' if size is None else f'{size:,}':>15}  {name}"))
    print(printable(result["url"] or f"\n{result['card']}"))
    return {"case": result["kind"]}
