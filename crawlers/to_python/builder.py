"""Building a set's three files from its two upstream repositories, neither of which allows republishing."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from filelock import FileLock

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.core.storage import new_file
from sagkit.core.store import cache_folder
from sagkit.crawlers.to_python.assertions import assertions_of
from sagkit.crawlers.to_python.functions import Pair, paired, python_of_xlcost
from sagkit.crawlers.to_python.resemblance import HeldOutIndex
from sagkit.data.catalogue.entries import catalogue, downloaded, found_file
from sagkit.data.readers.archives import read_members, sha256_of_members
from sagkit.data.readers.download import download, sha256_of
from sagkit.data.schema.rows import Row
from sagkit.execution.sandbox.isolation import UNSANDBOXED_ADVICE
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution

_XLCOST = {"cpp": ("C++.train", "Python.train"), "java": ("Java.train", "Python.train")}
_SAMPLES, _UNITRANS = "testable_samples.jsonl", "UniTrans.tar.gz"
_SCRIPT = "transcoder_evaluation_gfg/python/{}.py"
_OF_UNITRANS = re.compile(r"(?<![^/])(?:testable_samples\.jsonl|transcoder_evaluation_gfg/python/[^/]+\.py)$")
_MODIFIERS = re.compile(r"^\s*(?:(?:public|private|static) +)+")
_MAX_SOURCE_CHARACTERS = 600
# By their places among a row's assertions, shortest first.
_PUBLIC_TESTS = (1, 3)
_VALIDATION_TENTHS = 3
_ADVICE = "clone PolyEval/G-TransEval and yz1019117968/FSE-24-UniTrans into one folder, and pass --from FOLDER"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _language(name: str) -> str:
    return catalogue()[name]["record"]["source_language"]


def _toolchain(name: str) -> Toolchain:
    try:
        return Toolchain("python", Execution(timeout=300))
    except SagkitError as error:
        raise SagkitError(
            f"Building {name} runs upstream's programs, and only in the sandbox. "
            f"{str(error).replace(UNSANDBOXED_ADVICE, '').strip()} Or run `sagkit data get {name} -o FOLDER` on a "
            "machine that has it, and use that folder as the data."
        ) from None


def _source(sample: Mapping[str, str], language: str) -> str:
    """XLCoST's Java has no modifiers, and a held-out function that kept its own would look less like its copies."""
    return _MODIFIERS.sub("", sample[language]) if language == "java" else sample[language]


def _held_out(name: str, files: Mapping[str, bytes]) -> list[tuple[Row, Pair]]:
    """UniTrans's samples that get enough tests."""
    samples = [
        (sample["id"], pair, files[script].decode())
        for sample in map(json.loads, files[_SAMPLES].splitlines())
        if (script := _SCRIPT.format(sample["id"])) in files
        and (pair := paired(_source(sample, _language(name)), sample["python"]))
        and len(pair.source) <= _MAX_SOURCE_CHARACTERS
    ]
    made = assertions_of(_toolchain(name), [(pair, script) for _, pair, script in samples])
    rows = []
    for (own, pair, _), tests in zip(samples, made, strict=True):
        if tests:
            # NAME_1 is another solution of NAME's problem.
            row: Row = {"id": own, "source": pair.source, "target": pair.target, "group": re.sub(r"_\d+$", "", own)}
            row["public_tests"] = [tests[place] for place in _PUBLIC_TESTS]
            row["tests"] = [test for place, test in enumerate(tests) if place not in _PUBLIC_TESTS]
            rows.append((row, pair))
    return rows


def _training_rows(xlcost: Iterable[bytes], held_out: HeldOutIndex) -> list[Row]:
    """XLCoST's pairs, shuffled by their ids' digests, less those that are long, repeat or resemble a held-out row."""
    rows, seen = list[Row](), set()
    sides = (content.decode().removesuffix("\n").split("\n") for content in xlcost)
    for number, (source, python) in enumerate(zip(*sides, strict=True)):
        if (pair := paired(source, python_of_xlcost(python))) and pair.source not in seen:
            seen.add(pair.source)
            if len(pair.source) <= _MAX_SOURCE_CHARACTERS and not held_out.resembles(pair):
                name = f"xlcost-{number}"
                rows.append({"id": name, "source": pair.source, "target": pair.target, "group": name})
    return sorted(rows, key=lambda row: _digest(row["id"]))


def _splits(name: str, files: Mapping[str, bytes]) -> dict[str, list[Row]]:
    held_out, xlcost = _held_out(name, files), (files[file] for file in _XLCOST[_language(name)])
    splits = {"train": _training_rows(xlcost, HeldOutIndex(pair for _, pair in held_out))}
    for row, _ in held_out:
        is_validation = int(_digest(row["group"]), 16) % 10 < _VALIDATION_TENTHS
        splits.setdefault("validation" if is_validation else "test", []).append(row)
    return splits


def _downloaded_files(name: str) -> dict[str, bytes]:
    entry = catalogue()[name]
    archive = download(entry["urls"][_UNITRANS], entry["sha256"][_UNITRANS], _ADVICE, members=_OF_UNITRANS)
    xlcost = {file: downloaded(name, file, _ADVICE).read_bytes() for file in _XLCOST[_language(name)]}
    return xlcost | read_members(archive, _OF_UNITRANS)


def _cloned_files(name: str, folder: Path) -> dict[str, bytes] | None:
    """None if `folder` has neither clone."""
    paths = {file: found_file(name, file, folder) for file in (*_XLCOST[_language(name)], _SAMPLES)}
    if not any(paths.values()):
        return None
    files: dict[str, bytes] = {}
    for file, path in paths.items():
        if path is None:
            lacking = f"{'FSE-24-UniTrans' if file == _SAMPLES else 'G-TransEval'}'s {file}"
            raise SagkitError(f"--from {folder} lacks {lacking}. Leave out --from to download it, or {_ADVICE}.")
        files |= read_members(path.parent, _OF_UNITRANS if file == _SAMPLES else re.compile(f"{re.escape(file)}$"))
    return files


def build(name: str, folder: Path | None) -> Path:
    """A folder with the three files. They are built from clones in `folder`, or with no folder from downloads.

    A `folder` without clones is returned as it is. A build is kept in the cache, and serves while its checksums hold.
    """
    if folder is None:
        files = _downloaded_files(name)
    elif (files := _cloned_files(name, folder) or {}) == {}:
        return folder
    built, entry = cache_folder() / f"{name}-{sha256_of_members(files)[:16]}", catalogue()[name]
    paths = {split: built / file for split, [file] in entry["splits"].items()}
    with FileLock(built / ".lock"):
        if all(path.is_file() and sha256_of(path) == entry["sha256"][path.name] for path in paths.values()):
            return built
        note(f"Building {name} in {built}. Its references run in the sandbox, to give the tests' results.")
        try:
            splits = _splits(name, files)
        except (ValueError, KeyError, TypeError):
            raise SagkitError(
                f"The clones in {folder} do not hold upstream's files. Leave out --from to download those."
            ) from None
        for split, path in paths.items():
            with new_file(path) as new:
                new.write_text("".join(json.dumps(row) + "\n" for row in splits.get(split, ())), newline="\n")
    return built


build_cpp, build_java = partial(build, "cpp-python"), partial(build, "java-python")
