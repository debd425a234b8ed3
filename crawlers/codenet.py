"""IBM's Project CodeNet as a source of submissions. It reads the folder, or the archive without unpacking it."""

import csv
import heapq
import io
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note, progress, warn
from sagkit.crawlers.problems import (
    Problem,
    Provenance,
    Submission,
    UnusableSubmission,
    decoded,
    in_ranges,
    lacking_contests,
    language_named,
)
from sagkit.crawlers.statements import read_problem

_PROBLEM_LIST = "metadata/problem_list.csv"
_MEMBER = re.compile(
    r"(?:^|/)((?:metadata|problem_descriptions|derived/input_output/data/p\d+|data/p\d+/[^/]+)/[^/.][^/]*)$"
)
_PROBLEM_FILE = re.compile(
    r"metadata/(p\d+)\.csv|problem_descriptions/(p\d+)\.html|derived/.*/(p\d+)/(?:in|out)put\.txt"
)
_SAMPLE = ("derived/input_output/data/{}/input.txt", "derived/input_output/data/{}/output.txt")
_NAME = re.compile(r"AtCoder (Beginner|Regular|Grand) Contest (\d+) [-\u2013\u2014] (.*)")
_METADATA = ("submission_id", "user_id", "date", "language", "original_language", "filename_ext", "status")
_MAX_FILE_BYTES = 256 * 2**10


class _Entry(NamedTuple):
    date: int
    id: str
    author: str
    member: str


def _rows(file: IO[bytes], name: str, columns: Sequence[str]) -> Iterator[dict[str, str]]:
    reader = csv.DictReader(io.TextIOWrapper(file, "utf-8-sig", "replace", newline=""), restval="")
    if lacking := [column for column in columns if column not in (reader.fieldnames or ())]:
        raise SagkitError(
            f"CodeNet's {name} has no column {lacking[0]!r}: its first line is "
            f"{','.join(reader.fieldnames or ())[:80]!r}. Use the file as IBM published it, with commas between "
            "the cells and the lower-case header first."
        )
    return reader


class CodeNet:
    """It keeps only the chosen programs in memory, compressed. An archive is read at most twice, whatever its order."""

    def __init__(
        self, path: Path, contests: Sequence[str], languages: Collection[str], candidates: int, dropped: Counter[str]
    ) -> None:
        self._path = next((root for root in (path, path / "Project_CodeNet") if (root / _PROBLEM_LIST).is_file()), path)
        if not (self._path / _PROBLEM_LIST).is_file() and not path.is_file():
            raise SagkitError(f"{path} is neither CodeNet's archive, nor a folder with {_PROBLEM_LIST}.")
        self._contests, self._languages, self._candidates = contests, languages, candidates
        self._titles: dict[str, tuple[str, str]] = {}
        self._lacking: list[str] = []
        self._entries: dict[str, dict[str, list[_Entry]]] = {}
        self._dropped_by_problem: dict[str, Counter[str]] = {}
        self._files: dict[str, bytes | None] = {}
        try:
            self._read()
        except (tarfile.TarError, EOFError, zlib.error, csv.Error, OSError) as error:
            raise SagkitError(f"Cannot read {path}: {reason(error)}. Check that it is whole.") from None
        for name in self._titles:
            dropped.update(self._dropped_by_problem.get(name, ()))

    def _members(self, wanted: Callable[[str], bool], names: Collection[str]) -> Iterator[tuple[str, IO[bytes]]]:
        """Open an archive's `wanted` files in their stored order, or those of `names` that a folder has."""
        if self._path.is_dir():
            for name in filter(lambda name: (self._path / name).is_file(), names):
                with (self._path / name).open("rb") as file:
                    yield name, file
            return
        size = self._path.stat().st_size >> 20
        with self._path.open("rb") as raw, tarfile.open(fileobj=raw) as archive, progress("MiB", size) as advance:
            done = 0
            while member := archive.next():
                vars(archive)["members"].clear()  # tarfile would remember all 14 million.
                match = _MEMBER.search(member.name)
                if match and member.isfile() and wanted(match[1]) and (inside := archive.extractfile(member)):
                    yield match[1], inside
                if (now := raw.tell() >> 20) > done:
                    advance(now - done)
                    done = now

    def _problem_files(self) -> list[str]:
        patterns = ("metadata/{}.csv", "problem_descriptions/{}.html", *_SAMPLE)
        return [pattern.format(name) for name in self._titles for pattern in patterns]

    def _is_problem_file(self, member: str) -> bool:
        if match := _PROBLEM_FILE.fullmatch(member):
            return not self._titles or "".join(match.groups("")) in self._titles
        return member == _PROBLEM_LIST

    def _read(self) -> None:
        if self._path.is_dir():
            with (self._path / _PROBLEM_LIST).open("rb") as listing:
                self._load_problem_list(listing)
        else:
            note(f"Reading {self._path} twice: for its metadata, then for the chosen programs.")
        for name, file in self._members(self._is_problem_file, self._problem_files()):
            self._load(name, file)
        if not self._titles:
            raise SagkitError(f"{self._path} has no {_PROBLEM_LIST}, so it is not the whole of Project CodeNet.")
        if lacking := [name for name in self._titles if name not in self._entries]:
            warn(f"{len(lacking)} problem(s), such as {lacking[0]}, have no metadata in {self._path}.")
        by_language = (entries for name in self._titles for entries in self._entries.get(name, {}).values())
        chosen = {entry.member for entries in by_language for entry in entries}
        for name, file in self._members(chosen.__contains__, sorted(chosen)) if chosen else ():
            self._load(name, file)
            chosen.discard(name)
            if not chosen:
                break

    def _load(self, name: str, file: IO[bytes]) -> None:
        if name == _PROBLEM_LIST:
            self._load_problem_list(file)
        elif name.startswith("metadata/"):
            self._load_metadata(Path(name).stem, file)
        else:
            content = file.read(_MAX_FILE_BYTES + 1)
            self._files[name] = zlib.compress(content) if len(content) <= _MAX_FILE_BYTES else None

    def _load_problem_list(self, file: IO[bytes]) -> None:
        """Problems keep CodeNet's own ids. Their letters cannot be counted off, as some are missing."""
        contests = set()
        for row in _rows(file, _PROBLEM_LIST, ("id", "name")):
            if match := _NAME.match(row["name"]):
                contests.add(contest := f"a{match[1][0].lower()}c{int(match[2]):03d}")
                if contest in self._contests and re.fullmatch(r"p\d+", row["id"]):
                    self._titles[row["id"]] = contest, match[3]
        if not contests:
            raise SagkitError(f"CodeNet's {_PROBLEM_LIST} names no AtCoder contest. Use the file as IBM published it.")
        sizes = Counter(contest for contest, _ in self._titles.values())
        self._lacking = lacking_contests("CodeNet", self._contests, sizes, f"It has {in_ranges(sorted(contests))}.")
        # From ABC126 on, a contest had six problems or more.
        if short := sorted(contest for contest, size in sizes.items() if "abc126" <= contest < "abd" and size < 6):
            note(f"CodeNet has only some problems of {in_ranges(short)}.")

    def _load_metadata(self, problem: str, file: IO[bytes]) -> None:
        """Keep the earliest accepted submission of each language's earliest authors."""
        firsts: dict[str, dict[str, _Entry]] = {language: {} for language in self._languages}
        repeats: Counter[str] = Counter()
        for row in _rows(file, f"metadata/{problem}.csv", _METADATA):
            language = language_named(row["original_language"]) if row["status"] == "Accepted" else None
            member = f"data/{problem}/{row['language']}/{row['submission_id']}.{row['filename_ext']}"
            if language is None or language not in firsts:
                continue
            if not (row["date"].isdecimal() and re.fullmatch(r"data/p\d+/[\w+#]+/\w+\.\w+", member)):
                raise SagkitError(
                    f"CodeNet's metadata/{problem}.csv has a broken row for {row['submission_id']!r:.40}."
                )
            entry, by_author = _Entry(int(row["date"]), row["submission_id"], row["user_id"], member), firsts[language]
            repeats["same_author"] += entry.author in by_author
            by_author[entry.author] = min(entry, by_author.get(entry.author, entry))
        self._entries[problem] = {
            name: heapq.nsmallest(self._candidates, by_author.values()) for name, by_author in firsts.items()
        }
        self._dropped_by_problem[problem] = +repeats

    def _text(self, member: str) -> str:
        if (packed := self._files.get(member)) is None:
            raise UnusableSubmission("too_long" if member in self._files else "missing_file")
        return decoded(zlib.decompress(packed))

    def _text_if_any(self, member: str) -> str:
        try:
            return self._text(member)
        except UnusableSubmission:
            return ""

    def problems(self) -> Iterator[Problem]:
        with progress("problems", len(self._titles)) as advance:
            for name, (contest, title) in self._titles.items():
                problem = read_problem(self._text_if_any(f"problem_descriptions/{name}.html"), name, contest, title)
                given, expected = (self._text_if_any(pattern.format(name)) for pattern in _SAMPLE)
                yield problem if problem.samples or not expected else replace(problem, samples=[(given, expected)])
                advance(1)

    def submissions(self, problem: Problem, language: str) -> Iterator[Submission]:
        for entry in self._entries.get(problem.id, {}).get(language, ()):
            origin = f"Project_CodeNet/{entry.member}"
            yield Submission(entry.id, entry.author, origin, partial(self._text, entry.member))

    def provenance(self) -> Provenance:
        return {
            "origin": "codenet",
            "licence": "CDLA-Permissive-2.0",
            "citation": "Puri et al. (2021), CodeNet: A Large-Scale AI for Code Dataset for Learning a Diversity "
            "of Coding Tasks",
            "missing_contests": self._lacking,
        }
