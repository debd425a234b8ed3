"""The transforms and CodeNet's reader on generated files, at two sizes ten times apart.

    python benchmarks/data_scale.py mined
    python benchmarks/data_scale.py cleaning
    python benchmarks/data_scale.py drafts
    python benchmarks/data_scale.py codenet
    python benchmarks/data_scale.py memory

Each figure is one whole `sagkit` command in its own process: start-up, reading and saving included.
The peers, also whole processes, do the plain part of the job with polars alone, bm25s or tar.
"""

import argparse
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

MINED_PEER = """
import polars as pl, sys
rows = pl.scan_ndjson(sys.argv[1]).unique(["intent", "snippet"]).top_k(int(sys.argv[2]), by="prob")
rows.collect(engine="streaming").write_parquet(sys.argv[3])
"""
CLEANING_PEER = """
import polars as pl, sys
train, test = (pl.scan_ndjson(f"{sys.argv[1]}/{split}.jsonl") for split in ("train", "test"))
rows = train.unique(["source", "target"]).join(test, on="target", how="anti").join(test, on="source", how="anti")
rows.collect().write_parquet(sys.argv[2])
"""
BM25S_PEER = """
import bm25s, json, os, sys, time
from sagkit.retrieval.bm25 import Bm25

sources = [json.loads(line)["source"] for line in open(sys.argv[1])]
asked, rows, threads = sources[:19_000], [source.split() for source in sources], len(os.sched_getaffinity(0))

def timed(label, work):
    start = time.perf_counter()
    result = work()
    print(f"  {label:<42} {time.perf_counter() - start:6.1f} s")
    return result

ours, peer = timed("sagkit: indexing", lambda: Bm25(sources)), bm25s.BM25(backend="numba")
timed("bm25s: indexing", lambda: peer.index(rows, show_progress=False))
search = lambda count: peer.retrieve(rows[:count], k=2, n_threads=threads, show_progress=False)
search(2), list(ours.hits(asked, [[]] * len(asked), 2))  # Both compile.
hits = timed("sagkit: 19,000 queries", lambda: list(ours.hits(asked, [[]] * len(asked), 2)))
found = timed("bm25s, on numba: the same", lambda: search(len(asked)))
plain = lambda: [peer.get_scores(words).argmax() for words in rows[: len(asked)]]
timed("bm25s, get_scores and argmax: the same", plain)
same = sum(list(scores[pair]) == list(best) for scores, pair, best in zip(ours.scores(asked), hits, found.scores))
print(f"  {same:,} queries have the same two best scores")
"""
WORDS = [f"{stem}{number}" for stem in ("item", "list", "key", "path", "row") for number in range(400)]


def write(path: Path, rows: Iterable[dict[str, object]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def measured(label: str, *arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    seconds = time.perf_counter() - start
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label:<44} {seconds:6.1f} s {usage.ru_maxrss / 2**20:6.2f} GiB {cpu:6.1f} s of CPU", flush=True)
    return seconds, output


def statement(rng: random.Random) -> str:
    return "{} = sorted({}.{}('{}'), key=lambda x: x[{}])".format(*rng.choices(WORDS, k=4), rng.randrange(9))


def mined_rows(count: int) -> Iterator[dict[str, object]]:
    """The real file's schema and row size, with some repeats and some Python 2."""
    rng = random.Random(0)
    for number in range(count):
        question, kind = rng.randrange(count // 15), rng.random()
        snippet = "pass" if kind < 0.1 else f"print {number}" if kind < 0.2 else statement(rng)
        yield {
            "parent_answer_post_id": 10**7 + number,
            "prob": rng.random() ** 4,
            "snippet": snippet,
            "intent": f"How do I sort a list of items by their keys in Python, take {question}?",
            "id": f"{question}_{10**7 + number}_0",
            "question_id": question,
        }


def mined(folder: Path) -> None:
    for split, questions in (("train", range(500, 2879)), ("test", range(500))):
        write(
            folder / "data" / f"{split}.jsonl",
            ({"source": f"q{n}", "target": f"f({n})", "group": n} for n in questions),
        )
    file, times = folder / "mined.jsonl", []
    for count in (600_000, 6_000_000):
        write(file, mined_rows(count))
        print(f"{count:,} rows, {file.stat().st_size / 1e6:.0f} MB")
        command = ["-m", "sagkit", "augment", folder / "data", "--mode=mined", f"--set=mined.file={file}", "-o"]
        top = count // 6
        ours, _ = measured(f"sagkit, top={top:,}", *command, folder / f"top-{count}", f"--set=mined.top={top}")
        peer, _ = measured("polars: unique and top_k, with no parsing", "-c", MINED_PEER, file, top, folder / "peer")
        print(f"{ours / peer:.1f} times the peer")
        times.append(ours)
        measured("sagkit, top=10,000", *command, folder / f"few-{count}", "--set=mined.top=10000")
        if count == 600_000:
            measured("sagkit, every row", *command, folder / "all", "--set=mined.min_probability=0")
    print(f"Ten times the rows take {times[1] / times[0]:.1f} times as long")


def programs(count: int, lines: int, seed: int) -> list[dict[str, object]]:
    """Rows from one template, which crowds the buckets of a near-duplicate search."""
    rng = random.Random(seed)
    return [
        {"source": " ".join(rng.choices(WORDS, k=12)), "target": "\n".join(statement(rng) for _ in range(lines))}
        for _ in range(count)
    ]


def cleaning(folder: Path) -> None:
    for lines in (1, 6):
        times = []
        for count in (19_000, 190_000):
            data, planted = folder / f"{lines}-{count}", count // 100
            train, test = programs(count - 2 * planted, lines, 0), programs(count // 19, lines, 1)
            edited = [{side: f"{text};" for side, text in row.items()} for row in train[:planted] + test[:planted]]
            write(data / "train.jsonl", train + edited)
            write(data / "test.jsonl", test)
            print(f"{count:,} rows of {lines} line(s), with {planted:,} near repeats and {planted:,} near leaks")
            modes = ["--mode=dedup", "--mode=decontaminate"]
            ours, output = measured("sagkit", "-m", "sagkit", "augment", data, *modes, "-o", data / "out")
            peer, _ = measured("polars: exact matches only", "-c", CLEANING_PEER, data, folder / "peer")
            print(f"{output}{ours / peer:.1f} times the peer")
            times.append(ours)
        print(f"Ten times the rows take {times[1] / times[0]:.1f} times as long\n")


def described_programs(count: int) -> Iterator[dict[str, object]]:
    """Sources of 5 to 40 words that follow Zipf's law, as real text does, and programs of 4 to 16 lines."""
    rng, words = random.Random(0), [f"w{rank}" for rank in range(50_000)]
    weights = list(accumulate(1 / (rank + 2.7) for rank in range(len(words))))
    for _ in range(count):
        yield {
            "source": " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 40))),
            "target": "\n".join(statement(rng) for _ in range(rng.randint(4, 16))),
        }


def drafts(folder: Path) -> None:
    times: dict[str, list[float]] = {"rag": [], "review": []}
    for count in (19_000, 190_000):
        write(data := folder / f"{count}.jsonl", described_programs(count))
        for mode, own in times.items():
            given, data = data, folder / f"{mode}-{count}"
            own.append(
                measured(f"{mode}, {count:,} rows", "-m", "sagkit", "augment", given, "--mode", mode, "-o", data)[0]
            )
    for mode, (few, many) in times.items():
        print(f"{mode}: ten times the rows take {many / few:.1f} times as long; the target is under 12, in 4 GB")
    print(measured("The search alone, in 190,000 rows", "-c", BM25S_PEER, folder / "190000.jsonl")[1])


def large_rows(count: int) -> Iterator[dict[str, object]]:
    """Distinct rows of about 200 characters, and a near repeat of every hundredth."""
    for seed in range(count // 100):
        rows = programs(99, 2, seed)
        yield from [*rows, {side: f"{text};" for side, text in rows[0].items()}]


def memory(folder: Path) -> None:
    """The steps that compare or read all the rows, whose memory grows with them."""
    steps = ["--model=scratch", "--set=generator.steps=5", "--set=model.max_output_tokens=64"]
    for count in (200_000, 2_000_000):
        data = folder / str(count)
        write(data / "train.jsonl", large_rows(count))
        write(data / "validation.jsonl", programs(50, 2, count))
        for mode in ("dedup", "decontaminate"):
            out = folder / f"{mode}-{count}"
            measured(f"{mode}, {count:,} rows", "-m", "sagkit", "augment", data, "--mode", mode, "-o", out)
        command = ["-m", "sagkit", "train", "seq2seq", "--data", out, *steps, "-o", folder / f"run-{count}"]
        measured(f"train seq2seq for 5 steps, {count:,} rows", *command)


def codenet_members(count: int) -> Iterator[tuple[str, str]]:
    """The worst order: every program, then the metadata, and the list of problems last."""
    rng, problems = random.Random(0), [f"p{number:05d}" for number in range(180)]
    sides = (("C++", "cpp", "C++ (GCC 9.2.1)"), ("Python", "py", "Python (3.8.2)"))
    for number in range(count):
        folder, suffix, _ = sides[number // 180 % 2]
        yield f"data/{problems[number % 180]}/{folder}/s{number}.{suffix}", statement(rng)
    for first, problem in enumerate(problems):
        rows = (f"s{n},u{n},{count - n},{','.join(sides[n // 180 % 2])},Accepted\n" for n in range(first, count, 180))
        header = "submission_id,user_id,date,language,filename_ext,original_language,status\n"
        yield f"metadata/{problem}.csv", header + "".join(rows)
    names = (f"{problem},AtCoder Beginner Contest {150 + n // 6} - Task\n" for n, problem in enumerate(problems))
    yield "metadata/problem_list.csv", "id,name\n" + "".join(names)


def codenet(folder: Path) -> None:
    for count in (50_000, 500_000):
        with tarfile.open(file := folder / "codenet.tar.gz", "w:gz", compresslevel=1) as archive:
            for name, text in codenet_members(count):
                member = tarfile.TarInfo(f"Project_CodeNet/{name}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
                vars(archive)["members"].clear()  # A child process starts at its parent's peak memory.
        command = ["-m", "sagkit", "crawl", "atcoder", "--codenet", file, "-o", folder / f"out-{count}"]
        ours, _ = measured(f"sagkit, {count:,} members", *command)
        peer, _ = measured("tar: listing them once", "-c", f"import os; os.system('tar -tzf {file} >{os.devnull}')")
        print(f"{ours / peer:.0f} times the peer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    works = {work.__name__: work for work in (mined, cleaning, drafts, codenet, memory)}
    parser.add_argument("work", choices=works)
    with TemporaryDirectory() as name:
        works[parser.parse_args().work](Path(name))
