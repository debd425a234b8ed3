"""`sagkit push`, and the `--push` of other commands."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from sagkit.cli import options
from sagkit.cli.options import option, option_group
from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, printable

PushOptions = dict[str, Any]
Push = Annotated[str | None, typer.Option("--push", metavar="REPO_ID", help="Then publish the result on the Hub.")]

_OF_ALL = {
    "public": option(bool, False, "Let anyone see the repository.", "--public"),
    "licence": option(str | None, None, "Your licence, such as mit.", "--licence", "--license", metavar="NAME"),
    "rights": option(str | None, None, "State your right to publish restricted code.", metavar="TEXT"),
    "keep_card": option(bool, False, "Keep the text of a card that someone edited.", "--keep-card"),
    "overwrite": option(bool, False, "Replace an edited card, or files that sagkit did not push.", "--overwrite"),
}
_OF_RUNS = {
    "include_memory": option(bool, False, "Also publish the run's training rows.", "--include-memory"),
    "dataset": option(str | None, None, "Where the pushed run finds its training rows.", metavar="NAME"),
}
pushes_dataset = option_group("terms", _OF_ALL)
pushes_run = option_group("terms", _OF_ALL | _OF_RUNS)


def _flags(terms: PushOptions) -> list[str]:
    return [f"--{key.replace('_', '-')}{'' if value is True else f'={value}'}" for key, value in terms.items()]


def check_early(repo_id: str | None, kind: str, terms: PushOptions, data: Callable[[], Any]) -> None:
    """Refuse before the work a push that would be refused after it. `data` is read only if its rights matter."""
    if repo_id is None:
        if terms:
            raise SagkitError(f"{_flags(terms)[0].partition('=')[0]} goes with --push REPO_ID. Add it.")
        return
    from sagkit.cards import check_push

    shows_rows = terms.get("public") and (kind == "dataset" or terms.get("include_memory"))
    check_push(repo_id, kind, data() if shows_rows else None, **terms)


def _in_brief(result: dict[str, Any]) -> str:
    size = sum(result["files"].values()) / 1e6
    return (
        f"the {result['visibility']} {result['kind']} {result['repo_id']}: {len(result['files'])} files, {size:,.1f} MB"
    )


def push_result(folder: Path, repo_id: str | None, terms: PushOptions) -> None:
    """Push what a command has saved. Stdout stays that command's own."""
    if repo_id is None:
        return
    from sagkit import cards

    try:
        result = cards.push(folder, repo_id, **terms)
    except SagkitError as error:
        command = shlex.join(["sagkit", "push", str(folder), repo_id, *_flags(terms)])
        raise SagkitError(f"{error}\n{folder} is saved and whole. To push it: {command}") from None
    note(f"Pushed {_in_brief(result)}.\n{result['url']}")


@pushes_run
def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A dataset folder or a run.")],
    repo_id: Annotated[str, typer.Argument(metavar="REPO_ID", help="owner/name, or a name under your account.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go up, with no network.")] = False,
    as_json: options.AsJson = False,
    *,
    terms: PushOptions,
) -> dict[str, str]:
    """Publish a dataset or a run on the Hugging Face Hub, privately unless --public."""
    from sagkit import cards

    result = cards.push(folder, repo_id, dry_run=dry_run, **terms)
    if as_json:
        print(json.dumps(result, indent=2))
        return {"case": result["kind"]}
    print(f"{'Would push' if dry_run else 'Pushed'} {_in_brief(result)}.")
    for name, size in (result["files"] | dict.fromkeys(result["removed"])).items():
        print(printable(f"{'removed' if size is None else f'{size:,}':>15}  {name}"))
    print(printable(f"\n{result['card']}" if dry_run else result["url"]))
    return {"case": result["kind"]}
