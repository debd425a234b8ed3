"""Checksummed, cached downloads that are safe to interrupt."""

import hashlib
import re
import shutil
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from ssl import SSLEOFError
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from filelock import FileLock
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note, warn
from sagkit.core.storage import new_file, remove_partial_writes
from sagkit.core.store import cache_folder
from sagkit.data.readers.archives import read_members, sha256_of_members

_TIMEOUT_SECONDS = 60
_WAITS, _LONGEST_WAIT = (1, 2, 4, 8), 330
_DROPPED = (ConnectionError, TimeoutError, SSLEOFError, HTTPException)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _WebPageError(Exception):
    pass


def _fetch_once(url: str, path: Path) -> None:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        if response.headers.get_content_type() == "text/html":
            raise _WebPageError("the server sent a web page, such as a proxy's login form")
        shutil.copyfileobj(response, file)
        # A read of a given size does not complain when the connection ends early.
        if response.length:
            raise HTTPException(f"the connection ended {response.length:,} bytes early")


def _wait_after(error: Exception, usual: float) -> float | None:
    """The seconds until another try can help, or None if none can, as with a 404, an unknown host or a full disk."""
    if not isinstance(error, HTTPError):
        cause = error.reason if isinstance(error, URLError) else error
        return usual if isinstance(cause, _DROPPED) else None
    if error.code < 500 and error.code not in (408, 429):
        return None
    with suppress(InvalidHeader):
        usual = max(usual, Retry().parse_retry_after(error.headers.get("Retry-After", "0")))
    return usual if usual <= _LONGEST_WAIT else None


# Not pooch: asked to wait 12 s it waits 1, and it tries a 404 five times (benchmarks/libraries.py).
def _fetch(url: str, path: Path) -> None:
    for usual in _WAITS:
        try:
            return _fetch_once(url, path)
        except (OSError, HTTPException) as error:
            if (wait := _wait_after(error, usual)) is None:
                raise
            note(f"The download failed ({reason(error)}). Trying again in {wait:.0f} s.")
            time.sleep(wait)
    return _fetch_once(url, path)


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def _checksum(path: Path, members: re.Pattern[str] | None) -> str | None:
    try:
        return sha256_of_members(read_members(path, members)) if members else sha256_of(path)
    except SagkitError:  # A damaged archive.
        return None


def download(
    url: str, sha256: str | None, advice: str, lines: int | None = None, members: re.Pattern[str] | None = None
) -> Path:
    """The cached copy of `url`, which is fetched if it is missing or damaged.

    Without upstream's `sha256`, it must have its number of `lines`, and the first such download's sum guards the copy.
    For an archive, `sha256` is that of the `members` that are read.
    """
    path = cache_folder() / (sha256 or hashlib.sha256(url.encode()).hexdigest())[:16] / url.rsplit("/", 1)[-1]
    noted = path.with_name(".sha256")
    with FileLock(path.with_name(".lock")):
        if path.is_file() and _checksum(path, members) == (sha256 or (noted.is_file() and noted.read_text())):
            return path
        remove_partial_writes(path.parent)
        note(f"Downloading {url}")
        with new_file(path) as partial:
            try:
                _fetch(url, partial)
            except (OSError, HTTPException, _WebPageError) as error:
                raise SagkitError(f"Cannot download {url}: {reason(error)}. Try again, or {advice}.") from None
            if lines is not None and (found := _count_lines(partial)) != lines:
                raise SagkitError(f"{url} had {found:,} lines, and should have {lines:,}. Try again, or {advice}.")
            if sha256 is None:
                noted.write_text(digest := sha256_of(partial))
                warn(f"No checksum is known for {path.name}, so its bytes are unchecked. This copy's is {digest}.")
            elif _checksum(partial, members) != sha256:
                raise SagkitError(f"{url} did not have the expected checksum. Try again, or {advice}.")
    return path
