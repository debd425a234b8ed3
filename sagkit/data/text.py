"""A data file as text, and the limits on what is read."""

import gzip
import tomllib
import zlib
from pathlib import Path
from typing import Any

from sagkit.errors import SagkitError, reason

MAX_FILE_BYTES = 2 * 1024**3
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NESTING = 32


def read_text(path: Path, name: str, *, may_be_empty: bool = False) -> str:
    """The text of a UTF-8 file, gzipped or not. `name` is what messages call it."""
    too_large = SagkitError(f"{name} is over the limit of 2 GiB of text. Split it, or save it as Parquet.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = bytearray()
            while chunk := file.read(1 << 24):
                content += chunk
                if len(content) > MAX_FILE_BYTES:
                    raise too_large
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SagkitError(
            f"{name}, line {line}: the file is not UTF-8. Save it as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise SagkitError(f"Cannot read {name}: {reason(error)}.") from None
    if not may_be_empty and (not text or text.isspace()):
        raise SagkitError(f"{name} is empty.")
    # Where every line ends alike, the endings are the file's. Where they are mixed, a carriage return
    # inside a quoted cell is the code's own, and stays.
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\r\n") == text.count("\n") else text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, str(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SagkitError(f"{path} is not valid TOML: {reason(error)}.") from None


def split_lines(text: str) -> list[str]:
    """Lines, without `str.splitlines`' breaks at form feeds and U+2028, which code may contain."""
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]
