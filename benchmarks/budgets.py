"""Print an experiment's scores by round, save its answers, and plot the guided search against samples.

    python benchmarks/budgets.py cpp-python-verified runs/cpp-python-verified
    python benchmarks/budgets.py cpp-python runs/cpp-python

It runs no model. A smaller budget's answer is the best of the first candidates of the same search.
"""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from sagkit.core.storage import read_json_lines, write_json_lines
from sagkit.trainers.experiments.grid import name_of, read_grid

ROOT, BUDGETS = Path(__file__).parents[1], (1, 2, 4, 8)
LINES = {"guided-8-source": ("guided search", "#2563eb"), "resample-8-source": ("sampling again", "#d95f02")}


def chart(rounds: dict[str, list[dict]], path: Path) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "budget", "font.size": 10}):
        figure = Figure(figsize=(7.2, 2.8), layout="constrained")
        by_budget, by_tokens = figure.subplots(1, 2, sharey=True)
        for name, (label, colour) in LINES.items():
            rows = [rounds[name][budget - 1] for budget in BUDGETS]
            rates = [row["pass_rate"] for row in rows]
            by_budget.plot(BUDGETS, rates, "o-", color=colour, label=label)
            by_tokens.plot([row["tokens"] for row in rows], rates, "o-", color=colour)
        by_budget.set_xscale("log", base=2)
        by_budget.set_xticks(BUDGETS, map(str, BUDGETS))
        by_budget.set(xlabel="budget of candidates", ylabel="pass@1 on hidden tests")
        by_budget.legend(frameon=False)
        by_tokens.set(xlabel="tokens generated for a row")
        for axes in (by_budget, by_tokens):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", color="#e7e5e4")
        figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["cpp-python-verified", "cpp-python"])
    parser.add_argument("folder", type=Path)
    given, rounds = parser.parse_args(), {}
    for name, options in (grid := read_grid(given.experiment)).evaluations():
        file = given.folder / "predictions" / (name_of(values=options) or "as-trained") / f"{grid.methods[0]}.jsonl"
        scores = json.loads(file.with_suffix(".json").read_bytes())
        rounds[name] = scores["rounds"]
        print(f"{name}, which answers at round {scores['round']}")
        for row in scores["rounds"]:
            tokens = f", {row['tokens']:.0f} tokens" if row.get("tokens") else ""
            print("  round {round}: pass@1 {pass_rate:.1f}, mended {mended}, broken {broken}".format(**row) + tokens)
        answers = ({"id": row["id"], "prediction": row["prediction"]} for row in read_json_lines(file))
        write_json_lines(ROOT / f"benchmarks/results/{given.experiment}-{name}.jsonl", answers)
    if LINES.keys() <= rounds.keys():
        chart(rounds, ROOT / "docs/budget.svg")


if __name__ == "__main__":
    main()
