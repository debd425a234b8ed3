"""How far `verify` and the confidence can be trusted, by `cpp-python`'s hidden tests.

    python benchmarks/trust.py verify
    python benchmarks/trust.py confidence runs/cpp-python/isagwr

Neither is shown a test. `verify` takes the references, and the plain drafts in benchmarks/results.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from datasets import DatasetDict
from measuring import arguments, real_data

import sagkit
from sagkit.core.storage import read_json_lines
from sagkit.data.schema.rows import column

RESULTS, TIMED_ROWS = Path(__file__).with_name("results"), 200


def passing(data: DatasetDict, codes: Sequence[str]) -> list[bool]:
    execute = sagkit.Execution(timeout=3)
    result = sagkit.score(codes, None, language="python", tests=column(data["test"], "tests"), execute=execute)
    return [row[0]["verdict"] == "passed" for row in result["execution"]["verdicts"]]


def described(rows: Sequence[Mapping[str, Any]]) -> str:
    counts = Counter("differs at the edges" if row.get("at_edges") else row["verdict"] for row in rows)
    return "; ".join(f"{name} {count} ({count / len(rows):.1%})" for name, count in sorted(counts.items()))


def verify(data: DatasetDict) -> None:
    rows, drafts = data["test"].to_list(), read_json_lines(RESULTS / "cpp-python-seq2seq.jsonl")
    pairs = [{"id": row["id"], "source": row["source"], "prediction": row["target"]} for row in rows]
    others = [pair | draft for pair, draft in zip(pairs, drafts, strict=True)]
    with TemporaryDirectory() as os.environ["SAGKIT_CACHE"]:  # No source has been explored before.
        first, further = (sagkit.verify(some[:TIMED_ROWS], "cpp:python") for some in (pairs, others))
        rest = sagkit.verify(pairs[TIMED_ROWS:] + others[TIMED_ROWS:], "cpp:python")["rows"]
        right = sagkit.verify(pairs[:TIMED_ROWS], "cpp:python")
    print(f"{TIMED_ROWS} functions took {first['seconds']:.0f} s; the target is under 120 on two cores")
    print(
        f"Further candidates took {further['seconds']:.0f} s if drafts, and {right['seconds']:.0f} s if references;",
        end=" ",
    )
    print("the target is under 30")
    of_references, of_drafts = first["rows"] + rest[: len(rest) // 2], further["rows"] + rest[len(rest) // 2 :]
    passed = passing(data, [row["prediction"] for row in drafts])
    for row in of_references:
        if row["verdict"] == "differs":
            print("  {id}: {reason}: {input} gave {got}, and not {expected}".format(**row))
    for name, some in (
        ("references", of_references),
        ("drafts that pass", [row for row, ok in zip(of_drafts, passed, strict=True) if ok]),
        ("drafts that fail", [row for row, ok in zip(of_drafts, passed, strict=True) if not ok]),
    ):
        print(f"{len(some)} {name}: {described(some)}")
    print("Failing drafts that agree:", *(row["id"] for row in some if row["verdict"] == "agrees"))


def separation(name: str, scores: Sequence[float], passed: Sequence[bool]) -> None:
    right, wrong = ([score for score, ok in zip(scores, passed, strict=True) if ok == kind] for kind in (True, False))
    auroc = fmean((high > low) + (high == low) / 2 for high in right for low in wrong)
    surest = sorted(zip(scores, passed, strict=True), key=lambda pair: -pair[0])[: len(scores) // 2]
    print(f"{name:<32} AUROC {auroc:.3f}; the most confident half passes {fmean(ok for _, ok in surest):.1%}")


def confidence(run: sagkit.Run) -> None:
    traces = [row.trace for row in run.folder.stored_predictions("test")]
    assessed = [answer for [answer] in run.assess(traces)]
    passed, lengths = (
        passing(run.data, [answer.code for answer in assessed]),
        run.generator.labels([answer.code for answer in assessed]),
    )
    print(f"{fmean(passed):.1%} pass, and the mean confidence is {fmean(answer.confidence for answer in assessed):.1%}")
    separation("confidence", [answer.confidence for answer in assessed], passed)
    separation("log-probability", [answer.log_probability for answer in assessed], passed)
    separation(
        "log-probability for each token",
        [answer.log_probability / len(ids) for answer, ids in zip(assessed, lengths, strict=True)],
        passed,
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("what", choices=["verify", "confidence"])
    parser.add_argument("run", nargs="?")
    given = parser.parse_args()
    if given.what == "verify":
        verify(real_data("cpp-python", given.folder))
    else:
        confidence(sagkit.load_run(given.run))


if __name__ == "__main__":
    main()
