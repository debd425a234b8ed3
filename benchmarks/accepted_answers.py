"""How many of the answers that `accept` keeps are right, by `cpp-python`'s hidden tests, and what they cost in drafts.

    python benchmarks/accepted_answers.py http://localhost:8080/v1

The pipeline is given only the sources of some test rows, and no tests or answers.
"""

from collections.abc import Sequence

from datasets import Dataset
from measuring import arguments, real_data

import sagkit
from sagkit.data.schema.judgements import base_id
from sagkit.data.splits import sample


def report(name: str, codes: Sequence[str], tests: Sequence[list[str]]) -> None:
    result = sagkit.score(codes, None, language="python", tests=tests, execute=sagkit.Execution(timeout=3))
    right = sum(row[0]["verdict"] == "passed" for row in result["execution"]["verdicts"])
    print(f"{name}: {right} of {len(codes)} pass their hidden tests ({right / len(codes):.1%})")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("server")
    parser.add_argument("--budget", type=int, default=4)
    parser.add_argument("--rows", type=int, default=120)
    parser.add_argument("-o", "--output", help="a new folder for the verified drafts")
    given = parser.parse_args()
    rows = sample(real_data("cpp-python", given.folder)["test"], given.rows, 0).to_list()
    tests = {row["id"]: row["public_tests"] + row["tests"] for row in rows}
    sources = Dataset.from_list([{"id": row["id"], "source": row["source"], "target": ""} for row in rows])
    sag = sagkit.Sag(server=sagkit.Server(url=given.server, max_tokens=400), budget=given.budget)
    verified = sagkit.Pipeline([sag, sagkit.Verify()])(sagkit.load_data(sources, language="cpp:python"))
    if given.output:
        sagkit.save_data(verified, given.output)
    counts = sagkit.describe_data(verified)["steps"][-1]["summary"]["drafts"]["train"]
    print(
        f"{counts['attempted']} of {len(rows)} sources can be verified. {counts['programs']} drafts solve "
        f"{counts['solved']}, and the greedy ones {counts['solved_at_once']}. "
        f"{given.budget} drafts for every source would be {given.budget * len(rows)}."
    )
    greedy = [
        row
        for row in verified["train"]
        if row["draft"] and row["id"] in (base_id(row["id"]), f"{base_id(row['id'])}#1")
    ]
    report("Greedy drafts, unchecked", [row["draft"] for row in greedy], [tests[base_id(row["id"])] for row in greedy])
    accepted = sagkit.Accept()(verified)["train"]
    report("Accepted answers", list(accepted["target"]), [tests[name] for name in accepted["id"]])


if __name__ == "__main__":
    main()
