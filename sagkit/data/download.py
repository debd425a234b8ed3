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


def cache_folder() -> Path:
    return Path(os.environ.get("SAGKIT_CACHE") or Path.home() / ".cache" / "sagkit")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fetch(url: str, path: Path) -> None:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        if response.headers.get_content_type() == "text/html":
            raise HTTPException("the server sent a web page, such as a proxy's login form")
        shutil.copyfileobj(response, file)
        # A read of a given size does not complain when the connection ends early.
        if response.length:
            raise HTTPException(f"the connection ended {response.length:,} bytes early")


def download(url: str, sha256: str | None, way_out: str) -> Path:
    """The cached copy of `url`, which is fetched if it is missing or damaged.

    Without upstream's `sha256`, the first whole download's sum guards the cached copy.
    """
    path = cache_folder() / (sha256 or hashlib.sha256(url.encode()).hexdigest())[:16] / url.rsplit("/", 1)[-1]
    noted = path.with_name(".sha256")
    with FileLock(path.with_name(".lock")):
        if path.is_file() and sha256_of(path) == (sha256 or (noted.is_file() and noted.read_text())):
            return path
        note(f"Downloading {url}")
        with new_file(path) as partial:
            try:
                _fetch(url, partial)
            except (OSError, HTTPException) as error:
                raise SagkitError(f"Cannot download {url}: {reason(error)}. Try again, or {way_out}.") from None
            if sha256 is None:
                noted.write_text(sha256_of(partial))
            elif sha256_of(partial) != sha256:
                raise SagkitError(f"{url} did not have the expected checksum. Try again, or {way_out}.")
    return path
