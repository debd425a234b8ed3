"""Reading files from a repository's clone, or from its tar or zip archive without unpacking it."""

import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from sagkit.core.errors import SagkitError, reason

_MAX_BYTES = 512 * 2**20


def _matching(path: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, IO[bytes]]]:
    if path.is_dir():
        for file in path.resolve().rglob("*"):
            if (match := pattern.search(file.as_posix())) and file.is_file():
                with file.open("rb") as opened:
                    yield match[0], opened
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            yield from ((match[0], zipped.open(name)) for name in zipped.namelist() if (match := pattern.search(name)))
    else:
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                if (match := pattern.search(member.name)) and (content := archive.extractfile(member)):
                    yield match[0], content


def read_members(path: Path, pattern: re.Pattern[str]) -> dict[str, bytes]:
    """The files whose paths `pattern` is found in, under the part that it matches, from a folder, a tar or a zip.

    Line ends become LF, since git may check a clone out with CRLF.
    """
    if not path.exists():
        raise SagkitError(f"Cannot read {path}: there is no such file or folder. Give a clone or its archive.")
    members: dict[str, bytes] = {}
    room = _MAX_BYTES
    try:
        for name, file in _matching(path, pattern):
            content = file.read(room + 1)
            if (room := room - len(content)) < 0:
                raise SagkitError(f"The files to read in {path} come to more than {_MAX_BYTES >> 20} MiB.")
            content = content.replace(b"\r\n", b"\n")
            if members.setdefault(name, content) != content:
                raise SagkitError(f"{path} holds two versions of {name}. Give the folder or archive of one.")
    except (tarfile.ReadError, EOFError, zipfile.BadZipFile, zlib.error):
        raise SagkitError(f"{path} is not a whole tar or zip archive. Download it again, or give a folder.") from None
    except (tarfile.TarError, OSError, RuntimeError) as error:
        raise SagkitError(f"Cannot read {path}: {reason(error)}.") from None
    return dict(sorted(members.items()))


def sha256_of_members(members: Mapping[str, bytes]) -> str:
    """The checksum of a listing of the files as `sha256sum` prints it. GitHub does not promise an archive's bytes."""
    listing = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in sorted(members.items()))
    return hashlib.sha256(listing.encode()).hexdigest()
