"""Reading UTF-8 text files, and validating the texts in a row, within size limits."""

import gzip
import math
import tomllib
import zlib
from pathlib import Path, PurePath
from typing import Any

from sagkit.core.errors import SagkitError, reason

MAX_FILE_BYTES = 2 * 1024**3
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NESTING = 32
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def format_of(path: PurePath) -> str:
    """The file's suffix in lower case, looking past `.gz`."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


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
