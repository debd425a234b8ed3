"""Atomic writes of files and folders, JSON Lines, and the versioned `sagkit.json` manifest of a stored folder."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note

MANIFEST, COMPARISON, LOCK = "sagkit.json", "comparison.json", ".lock"
# The newest that can be read. Only a dataset with several files for a split is written in format 2.
FORMAT_VERSIONS = {"dataset": 2, "run": 1, "queue": 1, "crawl": 1, "experiment": 1, "translation": 1}
_PARTIAL = ".sagkit-partial-"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def new_file(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only once the block has succeeded.

    Without `replace`, a file that another process has put at `path` meanwhile stays, and ours is kept beside it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL}{uuid4().hex[:8]}-{path.name[-200:]}")
    try:
        yield partial
        _flush(partial)
        try:
            if not replace:
                path.touch(exist_ok=False)
        except FileExistsError:
            kept = partial.rename(path.with_name(partial.name.removeprefix(_PARTIAL)))
            raise SagkitError(f"Another command wrote {path} meanwhile. This one's result is in {kept}.") from None
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # A full disk's error names no file.
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def is_free(path: Path) -> bool:
    """Whether a new folder at `path` would overwrite nothing."""
    if not path.is_dir():
        return not os.path.lexists(path)
    return all(entry.name.startswith(_PARTIAL) for entry in path.iterdir())


def require_free(path: Path) -> None:
    """Refuse a place that holds other work, or that cannot be written."""
    if not is_free(path):
        raise SagkitError(f"{path} already holds other work. Nothing was changed; choose another name.")
    nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SagkitError(f"Cannot write {path}: {nearest} is not a writable folder. Choose another place.")


def require_new_file(path: Path) -> None:
    if path.is_dir():
        raise SagkitError(f"{path} is a folder. Give a new file's name.")
    require_free(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, whose contents appear at `path` only once the block has succeeded."""
    require_free(path)
    # An empty folder may be a mount point or the working directory, so it is filled, not replaced.
    fill = path.is_dir()
    partial = (path if fill else path.parent) / f"{_PARTIAL}{uuid4().hex}"
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _flush(file)
        require_free(path)
        if fill:
            for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == MANIFEST):
                entry.rename(path / entry.name)
        else:
            partial.rename(path)
    except Exception as error:
        # safetensors and tokenizers pass on a full disk as Rust words it, and not as an OSError.
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from None
        if isinstance(error, OSError) and error.errno and not error.filename:
            error.filename = str(path)
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_partial_writes(folder: Path) -> None:
    """Clear what a killed `new_file` or `new_folder` left under a folder that the caller has locked."""
    for entry in list(folder.rglob(f"{_PARTIAL}*")):
        shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, holder: str, *, wait: bool = False, lock_file: Path | None = None) -> Iterator[None]:
    """Keep other processes out of `folder`. `holder` says what they do there. A killed process frees its lock.

    A folder that is still to be made needs a `lock_file` elsewhere.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file or folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise SagkitError(f"Another {holder} {folder}. Wait for it, or stop it.") from None
        note(f"Another {holder} {folder}. Waiting for it to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    except (ValueError, RecursionError) as error:
        raise SagkitError(f"{path} is damaged: {reason(error)}. Restore it from a copy.") from None


def write_json_lines(path: Path, records: Iterable[Mapping[str, object]], *, replace: bool = True) -> None:
    with new_file(path, replace=replace) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(record, default=str) + "\n" for record in records)


def stamp(kind: str) -> dict[str, str | int]:
    """The header of every manifest: its kind, its format version and sagkit's version."""
    return {"kind": kind, "format_version": 1, "sagkit_version": version("sagkit")}


def _parse_manifest(text: bytes, where: Path) -> tuple[str, int, dict[str, Any]]:
    try:
        stored: dict[str, Any] = json.loads(text)
        return stored.pop("kind"), int(stored.pop("format_version")), stored
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SagkitError(f"{where} has a damaged record ({reason(error)}). Restore it from a copy.") from None


def check_stamp(found: str, number: int, kind: str, where: Path | str) -> None:
    """Refuse another kind of object, or a newer format than this release reads."""
    if found != kind:
        raise SagkitError(f"{where} holds a {found}, and a {kind} is needed here.")
    if number > FORMAT_VERSIONS[kind]:
        raise SagkitError(
            f"{where} has {kind} format {number}, and this release reads up to {FORMAT_VERSIONS[kind]}. Upgrade sagkit."
        )


def parse_stamped(text: bytes, kind: str, where: Path) -> dict[str, Any]:
    """Check the kind and format version in JSON that starts with a `stamp`, and return the rest."""
    found, number, stored = _parse_manifest(text, where)
    check_stamp(found, number, kind, where)
    stored.pop("sagkit_version", None)
    return stored


def write_manifest(folder: Path, kind: str, contents: Mapping[str, object]) -> None:
    with new_file(folder / MANIFEST) as partial:
        partial.write_text(json.dumps({**stamp(kind), **contents}, indent=2) + "\n", encoding="utf-8")


def kind_of(folder: Path) -> str | None:
    """The kind of a stored folder, such as "run" or "dataset", or None if it has no manifest."""
    if not (folder / MANIFEST).is_file():
        return None
    return _parse_manifest((folder / MANIFEST).read_bytes(), folder)[0]


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise SagkitError(f"{folder} is not a sagkit {kind}: {cause}.")
    return parse_stamped((folder / MANIFEST).read_bytes(), kind, folder)
