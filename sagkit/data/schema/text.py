"""Reading text files, and validating the texts in a row, within size limits."""

import gzip
import io
import json
import math
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note

MAX_FILE_BYTES, BLOCK_BYTES = 2 * 1024**3, 8 * 1024**2
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NESTING = 32
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def format_of(path: PurePath) -> str:
    """The file's suffix in lower case, looking past `.gz`."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _decoded(content: bytes, name: str, first_line: int = 1) -> str:
    """A byte order mark decides, and then the first encoding that fits. Statistical guesses misread short texts."""
    from bs4.dammit import UnicodeDammit  # It is slow to import.

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or ""
    is_known = encoding.startswith(("utf-", "windows-1252")) and not (text and decoded.contains_replacement_characters)
    # Each byte is a letter in Windows-1252, so it would read the UTF-8 in a mixed file as other letters.
    if not (encoding.startswith("utf-") or b"\0" in content or content.decode(errors="ignore").isascii()):
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + first_line
        raise SagkitError(
            f"{name} seems to mix encodings: it has UTF-8, but line {line:,} is not. Save it all as UTF-8."
        )
    if not is_known or "\0" in (text[: text.find("\n") + 1 or None] if encoding == "utf-8" else text):
        raise SagkitError(f"{name} is not text in UTF-8, Windows-1252, or UTF-16 with a byte order mark.")
    if encoding == "windows-1252":
        note(f"{name} is not UTF-8, so it is read as Windows-1252.")
    return text


@contextmanager
def _opened(path: Path, name: str) -> Iterator[io.BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise SagkitError(f"Cannot read {name}: {reason(error)}.") from None


def is_long_json_lines(path: Path, name: str) -> bool:
    """Whether a file is longer than a block, and the first of its lines is one whole JSON object."""
    with _opened(path, name) as file:
        first, _, rest = (start := file.read(BLOCK_BYTES)).lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n")
    with suppress(ValueError, RecursionError):
        is_long = len(start) == BLOCK_BYTES and bool(rest.strip())
        return is_long and isinstance(json.loads(first.decode(errors="replace")), dict)
    return False


def text_blocks(path: Path, name: str) -> Iterator[tuple[int, str]]:
    """A file of any size as blocks of whole lines, each after the number of its first line."""
    line = 1
    with _opened(path, name) as file:
        while block := file.read(BLOCK_BYTES) + file.readline(MAX_FILE_BYTES):
            if len(block) > MAX_FILE_BYTES:
                raise SagkitError(f"{name} has a line that is over the limit of 2 GiB.")
            yield line, _decoded(block, name, line)
            line += block.count(b"\n")


def read_text(path: Path, name: str, *, may_be_empty: bool = False) -> str:
    """The text of a file, gzipped or not. `name` is what messages call it."""
    too_large = SagkitError(f"{name} is over the limit of 2 GiB of text. Split it, or use Parquet or JSON Lines.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    with _opened(path, name) as file:
        content = io.BytesIO()
        while content.write(file.read(1 << 24)):
            if content.tell() > MAX_FILE_BYTES:
                raise too_large
    text = _decoded(content.getvalue(), name) if content.tell() else ""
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


def checked_text(value: Any, name: str, place: str) -> str:
    """`value`, once it is known to be valid text within the size limit."""
    if value is None:
        raise SagkitError(f"{place} has no {name}. Fill it in, or remove the row.")
    if not isinstance(value, str):
        raise SagkitError(f"{place}: {name} must be text, not {str(value)[:40]}. Store it as a string.")
    if len(value) > MAX_TEXT_CHARACTERS:
        raise SagkitError(f"{place}: {name} is over the limit of {MAX_TEXT_CHARACTERS:,} characters.")
    check_storable(value, name, place)
    return value


def check_storable(value: Any, name: str, place: str, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise SagkitError(f"{place}: {name} is nested deeper than {MAX_NESTING} levels.")
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise SagkitError(f"{place}: {name} holds {value[error.start]!r}, which is not Unicode.") from None
    elif isinstance(value, list | dict):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            check_storable(inner, name, place, depth + 1)


def label_of(value: Any) -> str:
    """An id or group as text, or "" for none. pandas turns a column of numbers with gaps into 12.0 and NaN."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def source_key(source: str) -> str:
    """Equal for sources that differ only in case and spacing."""
    return "".join(source.casefold().split())
