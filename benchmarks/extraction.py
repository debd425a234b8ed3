"""What `sagkit data extract` keeps of some folders, and the share of it that can be run.

    python benchmarks/extraction.py FOLDER... [--language cpp] [--sample 50] [--verify] [--pairs]

A seeded sample of each folder's rows is compiled or loaded alone, in the sandbox. `--verify` also compares each of them
with itself by `sagkit.verify`. `--pairs` samples Python docstring pairs instead, and counts those that get tests.
"""

import argparse
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

from datasets import DatasetDict

import sagkit
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import cells, rows_of
from sagkit.execution.differential.verify import VERIFIABLE
from sagkit.execution.judging.judge import Judge, compile_failure, run_failure
from sagkit.execution.judging.tests import Tests
from sagkit.execution.sandbox.toolchain import Toolchain

# A row has no `main`. C++ is still linked, so that a function which is declared and not defined counts as a failure.
ENDINGS = {"cpp": "\nint main() {}\n"}
OPTIONS = {"cpp": ["-O0"], "csharp": ["-target:library"]}


def load_error(toolchain: Toolchain, code: str) -> str:
    """Why the code does not compile, or a script does not load. It is empty if it does."""
    language = toolchain.language
    if language == "python":
        with Judge(toolchain) as judge:
            verdict = judge(code, Tests((), ["assert True"]))
        return "" if verdict.passed else verdict.detail or verdict.verdict
    with toolchain.build(code + ENDINGS.get(language, ""), options=OPTIONS.get(language, ())) as program:
        failure = compile_failure(program) or (None if language in VERIFIABLE else run_failure(program.run("")))
    return failure.detail if failure else ""


def measure_sources(rows: list[Any], with_verify: bool) -> None:
    for language in sorted({row["source_language"] for row in rows}):
        own, toolchain = (
            [row for row in rows if row["source_language"] == language],
            Toolchain(language, sagkit.Execution()),
        )
        errors = {row["id"]: error for row in own if (error := load_error(toolchain, row["source"]))}
        print(f"  {language}: {len(own) - len(errors)} of {len(own)} compile or load")
        for name, error in errors.items():
            print(f"    {name}: {error}")
        if with_verify and language in VERIFIABLE:
            pairs = [{"id": row["id"], "source": row["source"], "prediction": row["source"]} for row in own]
            result = sagkit.verify(pairs, f"{language}:{language}")
            print(f"  {language}: {result['agrees']} of {len(own)} agree with themselves")
            reasons = Counter(row["reason"][:90] for row in result["rows"] if row["verdict"] != "agrees")
            for reason, count in reasons.most_common():
                print(f"    {count} {reason}")


def measure_pairs(sample: Any) -> None:
    with_doctests = sum(map(bool, cells(sample, "tests")))
    tested = sum(map(bool, cells(sagkit.MakeTests()(DatasetDict(train=sample))["train"], "tests")))
    print(f"  {tested} of {len(sample)} have tests: {with_doctests} from doctests, and the rest from --mode tests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--language", action="append", default=[])
    parser.add_argument("--sample", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verify", action="store_true")
    parser.add_argument("--pairs", action="store_true")
    given, extract = parser.parse_args(), sagkit.extract
    for folder in given.folders:
        began = time.process_time()
        data = extract(
            folder, languages="python" if given.pairs else given.language, pairs="docstring" if given.pairs else None
        )
        step, rows = record_of(data)["steps"][0], data["train"]
        found, seconds = len(rows) + sum(step["dropped"].values()), time.process_time() - began
        print(
            f"{folder.name}: {step['summary']['files']} files, {found} functions, {len(rows)} kept, {seconds:.1f} CPU s"
        )
        print(f"  skipped files: {step['summary']['skipped_files']}\n  left out: {step['dropped']}")
        print(f"  licences: {dict(Counter(cells(rows, 'licence')))}")
        if sample := random.Random(given.seed).sample(range(len(rows)), min(given.sample, len(rows))):
            chosen = rows.select(sample)
            measure_pairs(chosen) if given.pairs else measure_sources(rows_of(chosen), given.verify)


if __name__ == "__main__":
    main()
