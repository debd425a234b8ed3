"""Checksummed, cached downloads that are safe to interrupt."""

import hashlib
import os
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock

from sagkit.errors import SagkitError, reason
from sagkit.progress import note
from sagkit.storage import new_file

_TIMEOUT_SECONDS = 60


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, sha256: str) -> Path:
    """The cached copy of `url`, which is fetched if it is missing or damaged."""
    cache = Path(os.environ.get("SAGKIT_CACHE") or Path.home() / ".cache" / "sagkit")
    path = cache / sha256[:16] / url.rsplit("/", 1)[-1]
    with FileLock(path.with_name(".lock")):
        if path.is_file() and sha256_of(path) == sha256:
            return path
        note(f"Downloading {url}")
        way_out = "Try again, or put the upstream files in a folder and pass --from FOLDER."
        with new_file(path) as partial:
            try:
                with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, partial.open("wb") as file:
                    shutil.copyfileobj(response, file)
            except (OSError, HTTPException) as error:
                raise SagkitError(f"Cannot download {url}: {reason(error)}. {way_out}") from None
            if sha256_of(partial) != sha256:
                raise SagkitError(f"{url} did not have the expected checksum. {way_out}")
    return path
