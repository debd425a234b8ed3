"""How a row-wise pipeline's memory and time grow with its rows, and how `verify` speeds up with a second worker.

    python benchmarks/sharding.py rows
    python benchmarks/sharding.py workers

Each figure is one whole `sagkit augment` command, with its start-up, reading and saving, and an empty cache.

`rows` repeats CoNaLa's training pairs, each copy with its own number, in one JSON Lines file. Every row has a draft
and a verdict, so that `filter`, `review` and `accept` can run with no model. Memory is the peak resident set, which
includes the pages of mapped files.

`workers` checks the answers of cpp-python's training rows against their C++ sources, with one job in each worker.
"""

import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
from datasets import DatasetDict
from measuring import arguments, real_data, verdict

import sagkit

PIPELINE = "--language=python --mode=filter --set=filter.max_source_length=120 --mode=review --mode=accept"
VERIFYING = "--mode=verify --set=verify.by=source --jobs=1 --executor=local"
# A child's peak starts at the size of the process that forks it, so a small one does that.
MEASURED = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    gibibytes: float


def augment(data: Path, output: Path, flags: str) -> Cost:
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "sagkit", "augment", data, "-o", output]
    with TemporaryDirectory(dir=output.parent) as cache:
        start, environment = time.perf_counter(), os.environ | {"SAGKIT_CACHE": cache}
        done = subprocess.run([*command, *flags.split()], env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return Cost(time.perf_counter() - start, int(done.stdout) / 2**30)


def under(value: float, limit: float) -> str:
    return f"{value:.2f}, so the limit of {limit:g} is {'kept' if value < limit else 'MISSED'}"


def rows(pairs: list[dict[str, str]], most: int, folder: Path) -> None:
    costs = []
    for count in (most // 10, most):
        with (file := folder / f"{count}.jsonl").open("w") as lines:
            for number, row in enumerate(islice(cycle(pairs), count)):
                draft = {"draft": f"result = {row['target']}", "draft_verdict": "failed" if number % 3 else "passed"}
                own = {"id": number, "source": f"{row['source']} ({number})", "target": row["target"]}
                lines.write(json.dumps(own | draft) + "\n")
        costs.append(cost := augment(file, folder / str(count), PIPELINE))
        print(f"{count:>10,} rows  {cost.seconds:6.1f} s  {cost.gibibytes:.2f} GiB", flush=True)
    print(f"Ratio of peak memory: {under(costs[1].gibibytes / costs[0].gibibytes, 1.5)}")
    print(f"Peak memory in GiB: {under(costs[1].gibibytes, 2)}")
    print(f"Ratio of time: {under(costs[1].seconds / costs[0].seconds, 11)}")


def workers(data: DatasetDict, count: int, size: int, folder: Path) -> None:
    sagkit.save_data(DatasetDict(train=data["train"].select(range(count))), folder / "rows")
    seconds, results = [], []
    for number in (1, 2):
        flags = f"{VERIFYING} --workers={number} --shard-rows={size}"
        psutil.cpu_percent()
        seconds.append(augment(folder / "rows", folder / str(number), flags).seconds)
        busy = psutil.cpu_percent() / 100 * psutil.cpu_count()
        results.append(sagkit.load_data(folder / str(number))["train"][:]["target_verdict"])
        rate = f"{count / seconds[-1] * 3600:,.0f} rows an hour"
        print(f"{number} worker(s)  {seconds[-1]:6.1f} s  {rate}  {busy:.2f} cores busy", flush=True)
    print(f"The verdicts differ on {sum(map(str.__ne__, *results))} of {count:,} rows")
    print(f"Two workers against one: {verdict(seconds[0] / seconds[1], 1.7)}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("what", choices=["rows", "workers"])
    parser.add_argument("--rows", type=int, help="2,000,000 for rows, and 640 for workers")
    parser.add_argument("--shard-rows", type=int, default=40, help="for workers")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        if given.what == "rows":
            rows(real_data("conala", given.folder)["train"].to_list(), given.rows or 2_000_000, Path(folder))
        else:
            workers(real_data("cpp-python", given.folder), given.rows or 640, given.shard_rows, Path(folder))


if __name__ == "__main__":
    main()
