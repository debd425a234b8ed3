"""Scanning rows and files for tokens and keys, with Kingfisher and no network."""

import json
import re
import subprocess
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa

from sagkit.core.errors import SagkitError

HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")
_BYTES_PER_SCAN, _ROWS_PER_BATCH, _NAMED = 64 * 2**20, 1024, 10
# The first two keep it off the network. With the others, no row escapes through a comment, a repeat or its size.
_OPTIONS = "--no-validate --no-update-check --no-ignore --no-dedup --max-file-size 0 --no-extract-archives"
_NOTHING_FOUND, _FOUND = 0, 200
_LOGIN_ADDRESS = re.compile(r"://([^\s/@:]{0,200}:[^\s/@]{1,200}@[\w.:-]{1,300})")


class Text(NamedTuple):
    """One row of a table, counted from 1, or with `row` 0 a whole file."""

    file: str
    row: int
    content: str


class Finding(NamedTuple):
    """Where a secret is, and its kind. It never holds the secret, nor the row's id, which might be one."""

    file: str
    row: int
    kind: str


def _strings(value: object) -> Iterator[str]:
    """Every text in a cell. A key stays beside its value, since some secrets are known only by their name."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from (f"{key}: {text}" for text in _strings(inner))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _strings(inner)
    elif isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors="replace")


def texts_of_rows(file: str, table: pa.Table) -> Iterator[Text]:
    rows = (row for batch in table.to_batches(_ROWS_PER_BATCH) for row in batch.to_pylist())
    return (Text(file, number, "\n".join(_strings(row))) for number, row in enumerate(rows, start=1))


def text_of_file(file: str, content: object) -> Text:
    return Text(file, 0, "\n".join(_strings(content)))


def _with_known_schemes(text: Text) -> str:
    """Kingfisher reads the passwords of only some schemes, and not of `mysql+pymysql://`. Each gets a copy as HTTPS."""
    logins = (f" https://{'user' * login.startswith(':')}{login}" for login in _LOGIN_ADDRESS.findall(text.content))
    return text.content + "".join(logins)


def _scan(texts: Sequence[Text]) -> Iterator[Finding]:
    from kingfisher import get_binary_path

    with TemporaryDirectory() as folder:
        Path(folder, "rows.txt").write_bytes(
            "\n".join(map(_with_known_schemes, texts)).encode(errors="replace") + b"\n"
        )
        command = [get_binary_path(), "scan", *_OPTIONS.split(), "--redact", "--quiet", "--format=jsonl", "rows.txt"]
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode not in (_NOTHING_FOUND, _FOUND):
        raise SagkitError(f"The scan for secrets failed, so nothing was sent or saved: {done.stderr.decode()[-300:]}")
    first_lines = list(accumulate((text.content.count("\n") + 1 for text in texts), initial=1))
    for report in map(json.loads, done.stdout.splitlines()):
        if "finding" in report:
            file, row, _ = texts[bisect_right(first_lines, report["finding"]["line"]) - 1]
            yield Finding(file, row, report["rule"]["name"])
    # Kingfisher knows only the Hub's tokens that are all letters.
    yield from (Finding(file, row, "huggingface-access-token") for file, row, text in texts if HUB_TOKEN.search(text))


def find_secrets(texts: Iterable[Text]) -> list[Finding]:
    found, batch, size = set[Finding](), [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text.content)) >= _BYTES_PER_SCAN:
            found.update(_scan(batch))
            batch, size = [], 0
    return sorted(found.union(_scan(batch) if batch else ()))


def describe_secrets(findings: Sequence[Finding]) -> str:
    places = {(file, row): kind for file, row, kind in findings}
    named = [f"\n  {file}{f', row {row}' * bool(row)}: {kind}" for (file, row), kind in places.items()]
    more = f"\n  and {len(named) - _NAMED:,} more" * (len(named) > _NAMED)
    return f"{len(places):,} place(s) hold what looks like a secret:{''.join(named[:_NAMED])}{more}"
