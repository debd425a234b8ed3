"""Which kinds of C++ source a self-training run solved, beside how common each kind is in validation.

python benchmarks/selftrain_yield.py runs/selftrain/verified/rounds/3
"""

import argparse
import re

import sagkit

KINDS = {
    "A local array": r"[;{] (?:int|long|bool|long long|double|char) \w+\[[^\]]",
    "An array of two dimensions": r"\]\[",
    "Strings or characters": r"\bstring\b|char",
    "`sort`": r"\bsort\(",
    "`INT_MAX` or `INT_MIN`": r"INT_M",
    "A conditional expression": r"\?",
    "A map or a set": r"map <|set <",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("round", help="the dataset of a round")
    data = sagkit.load_data(parser.parse_args().round)
    drafted = [row for row in data["train"] if row["judged_drafts"]]
    others = f"^(?!.*(?:{'|'.join(KINDS.values())}))"
    print("| The source has | Drafted | Solved | Share of validation |\n|---|--:|--:|--:|")
    for kind, pattern in (KINDS | {"None of these": others}).items():
        solved = [bool(row["target"]) for row in drafted if re.search(pattern, row["source"])]
        common = [bool(re.search(pattern, source)) for source in data["validation"]["source"]]
        shares = (f"{sum(flags) / max(len(flags), 1):.0%}" for flags in (solved, common))
        print(f"| {kind} | {len(solved)} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
