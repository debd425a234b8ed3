"""Checksummed, cached downloads that are safe to interrupt."""

import hashlib
import re
import shutil
from http.client import HTTPException
from pathlib import Path
from ssl import SSLEOFError
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from filelock import FileLock

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note, warn
from sagkit.core.retries import TransientError, is_transient, with_retries
from sagkit.core.storage import new_file, remove_partial_writes
from sagkit.core.store import cache_folder
from sagkit.data.readers.archives import read_members, sha256_of_members

_TIMEOUT_SECONDS = 60
_RETRIES = 4
_DROPPED = (ConnectionError, TimeoutError, SSLEOFError, HTTPException)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fetch(url: str, path: Path) -> None:
    """Raise `TransientError` where a retry can help. A 404, an unknown host or a full disk is an `OSError`."""
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
            if response.headers.get_content_type() == "text/html":
                raise OSError("the server sent a web page, such as a proxy's login form")
            shutil.copyfileobj(response, file)
            # A read of a given size does not complain when the connection ends early.
            if response.length:
                raise HTTPException(f"the connection ended {response.length:,} bytes early")
    except HTTPError as error:
        if is_transient(error.code):
            raise TransientError(reason(error), error.headers.get("Retry-After")) from None
        raise
    except (OSError, HTTPException) as error:
        if isinstance(error.reason if isinstance(error, URLError) else error, _DROPPED):
            raise TransientError(reason(error)) from None
        raise


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def _checksum(path: Path, members: re.Pattern[str] | None) -> str | None:
    try:
        return sha256_of_members(read_members(path, members)) if members else sha256_of(path)
    except SagkitError:  # A damaged archive.
        return None


# Not pooch: asked to wait 12 s it waits 1, and it tries a 404 five times (benchmarks/libraries.py).
def download(
    url: str, sha256: str | None, advice: str, lines: int | None = None, members: re.Pattern[str] | None = None
) -> Path:
    """Return the path of the cached copy of `url`, and download it first if that is missing or damaged.

    Without a published `sha256`, the first download's checksum guards the copy. For an archive, `members` matches the
    files that the checksum covers. `lines` is how many the file must have, and `advice` follows "Try again, or".
    """
    path = cache_folder() / (sha256 or hashlib.sha256(url.encode()).hexdigest())[:16] / url.rsplit("/", 1)[-1]
    first_sum = path.with_name(".sha256")
    with FileLock(path.with_name(".lock")):
        if path.is_file() and _checksum(path, members) == (sha256 or (first_sum.is_file() and first_sum.read_text())):
            return path
        remove_partial_writes(path.parent)
        note(f"Downloading {url}")
        with new_file(path) as partial:
            try:
                with_retries(lambda: _fetch(url, partial), _RETRIES)
            except (OSError, TransientError) as error:
                raise SagkitError(f"Cannot download {url}: {reason(error)}. Try again, or {advice}.") from None
            if lines is not None and (found := _count_lines(partial)) != lines:
                raise SagkitError(f"{url} had {found:,} lines, and should have {lines:,}. Try again, or {advice}.")
            if sha256 is None:
                first_sum.write_text(digest := sha256_of(partial))
                warn(f"No checksum is known for {path.name}, so its bytes are unchecked. This copy's is {digest}.")
            elif _checksum(partial, members) != sha256:
                raise SagkitError(f"{url} did not have the expected checksum. Try again, or {advice}.")
    return path
