"""`sagkit score` with every text metric and 1,000 bootstrap samples, against one bare `calc_codebleu` call.

    python benchmarks/scoring.py roberta-java-cs.txt test.java-cs.txt.cs

Both are whole processes, so each includes its own start-up. They take turns, and the median counts.
"""

import argparse
import statistics
import subprocess
import sys
import time

TARGET = 1.5
PEER = """
import sys
from codebleu import calc_codebleu
predictions, references = (open(name, encoding="utf-8").readlines() for name in sys.argv[1:])
calc_codebleu(references, predictions, "c_sharp")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("predictions")
    parser.add_argument("references")
    arguments = parser.parse_args()
    files = ["--predictions", arguments.predictions, "--references", arguments.references]
    commands = {
        "sagkit score": ["-m", "sagkit", "score", *files, "--protocol=codexglue", "--language=csharp"],
        "calc_codebleu": ["-c", PEER, arguments.predictions, arguments.references],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(5):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    ours, peer = map(statistics.median, times.values())
    print(f"sagkit score {ours:.2f} s, calc_codebleu {peer:.2f} s")
    print(f"{ours / peer:.2f} times the peer; the target of {TARGET} is {'met' if ours / peer <= TARGET else 'missed'}")


if __name__ == "__main__":
    main()
