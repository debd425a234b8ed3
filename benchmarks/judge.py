"""The time to judge a benchmark's references: sagkit, a bare fork server, and OpenAI's human-eval.

    python benchmarks/judge.py cpp-python

Each runs in a new process, with a job for each core, and is timed after its imports. sagkit's time includes starting
and checking its sandbox, which neither peer has. The tries are interleaved, and the median counts.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

JOBS, TARGET = len(os.sched_getaffinity(0)), 2
Judge = Callable[[list[dict]], int]


def sagkit_judge() -> Judge:
    from sagkit import Execution, score

    def judge(rows: list[dict]) -> int:
        codes, tests = ([row[key] for row in rows] for key in ("code", "tests"))
        return score(codes, None, language="python", tests=tests, execute=Execution(), resamples=0)["execution"][
            "passed"
        ]

    return judge


def fork_server() -> Judge:
    import signal

    def judge(rows: list[dict]) -> int:
        statuses = []
        for number, row in enumerate(rows):
            if number >= JOBS:
                statuses.append(os.wait()[1])
            if not os.fork():
                signal.alarm(10)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                try:
                    exec("\n".join([row["code"], *row["tests"]]), {})
                    os._exit(0)
                finally:
                    os._exit(1)
        return [*statuses, *(os.wait()[1] for _ in rows[:JOBS])].count(0)

    return judge


def human_eval() -> Judge:
    from concurrent.futures import ThreadPoolExecutor

    from human_eval.execution import check_correctness

    def passes(row: dict) -> bool:
        problem = {"task_id": "", "prompt": "", "test": "\n".join([*row["tests"], "check = id"]), "entry_point": "0"}
        return check_correctness(problem, row["code"], 10)["passed"]

    return lambda rows: sum(ThreadPoolExecutor(JOBS).map(passes, rows))


JUDGES = {"sagkit": sagkit_judge, "bare fork server": fork_server, "human-eval": human_eval}


def programs(name: str, folder: Path | None) -> list[dict]:
    import sagkit

    data = sagkit.load_data(name, from_folder=folder)
    return [
        {
            "code": row.get("code_prefix", "") + row["target"],
            "tests": row["tests"] + [f"check({row['entry_point']})"] if "entry_point" in row else row["tests"],
        }
        for split in data.keys() - {"train"}
        for row in data[split]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=["cpp-python", "humaneval", "mbpp"])
    parser.add_argument("--from", dest="folder", type=Path)
    parser.add_argument("--tries", type=int, default=5)
    parser.add_argument("--one", choices=JUDGES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        judge, rows, start = JUDGES[given.one](), json.load(sys.stdin), time.perf_counter()
        print(json.dumps([judge(rows), time.perf_counter() - start]))
        return

    rows, tries = programs(given.data, given.folder), {name: [] for name in JUDGES}
    for name in list(JUDGES) * given.tries:
        command = [sys.executable, __file__, given.data, "--one", name]
        tries[name].append(json.loads(subprocess.check_output(command, input=json.dumps(rows), text=True)))
    seconds = {name: statistics.median(taken for _, taken in own) for name, own in tries.items()}
    for name, own in tries.items():
        print(f"{name}: {min(own)[0]} of {len(rows)} pass, in {seconds[name]:.2f} s")
    ratio = seconds["sagkit"] / seconds["bare fork server"]
    print(f"{ratio:.2f} times the fork server's time, so at most {TARGET} is {'met' if ratio <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
