"""`dedup` against datatrove's MinHash, on the functions of the installed Python packages.

    pip install ".[benchmarks]"
    python benchmarks/deduplication.py [--rows 60000] [--code FOLDER]

Each figure is a whole process that reads Parquet, removes duplicates and writes Parquet. Both may use every core that
this command has, so limit it with `taskset`. The memory is that of the largest process.

The truth is planted. Copies are verbatim, laid out anew, given a comment, or have a variable renamed, and each keeps
95% of its tokens. A copy is found if it or its original goes. Mutants have one comparison reversed, and should stay.
"""

import argparse
import ast
import os
import random
import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from data_scale import measured
from rapidfuzz.distance import Indel
from xxhash import xxh64_intdigest

TOKEN = re.compile(r"\w+|\S")
COPIES = ("verbatim", "layout", "comment", "renamed")
PLANTED_SHARE, SIMILARITY, RECALL_MARGIN = 0.01, 0.95, 0.005
# The tokens of a shingle, the bands, and the hashes of a band: datatrove's defaults, sagkit's, and a third as many.
PEER_SETTINGS = ((5, 14, 8), (2, 16, 6), (2, 8, 4))


def shingle_hash(shingle: str) -> int:
    """datatrove's own hash, but of bytes, since xxhash 4 refuses the strings that datatrove 0.10 gives it."""
    return xxh64_intdigest(shingle.encode())


def peer(folder: Path, tokens: int, bands: int, hashes: int) -> None:
    """datatrove's four stages. Its default tokenizer and normalisation are for prose, and several times slower."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.writers import ParquetWriter
    from datatrove.utils.text import TextNormConfig
    from datatrove.utils.word_tokenizers import WordTokenizer

    class CodeTokenizer(WordTokenizer):
        word_tokenize = staticmethod(TOKEN.findall)
        sent_tokenize = span_tokenize = None

    def document(_: object, row: dict[str, str], *place: object) -> dict[str, str]:
        return {"id": row["id"], "text": f"{row['source']}\n{row['target']}".replace('"', "'")}

    plain = TextNormConfig(
        norm_whitespace=False, remove_punctuation=False, norm_unicode_diacritics=False, norm_numbers=False
    )
    config = minhash.MinhashConfig(tokens, bands, hashes, norm_config=plain)
    work, cores = folder / f"peer-{tokens}-{bands}-{hashes}", len(os.sched_getaffinity(0))
    signatures, buckets, clusters, out = (str(work / name) for name in ("signatures", "buckets", "clusters", "out"))
    reader = ParquetReader(str(folder / "parts"), adapter=document)
    signing = minhash.MinhashDedupSignature(signatures, config, CodeTokenizer())
    signing._hash_func = shingle_hash
    stages = (
        (cores, [reader, signing]),
        (bands, [minhash.MinhashDedupBuckets(signatures, buckets, config=config, lines_to_buffer=4096)]),
        (1, [minhash.MinhashDedupCluster(buckets, clusters, config, lines_to_buffer=4096)]),
        (cores, [reader, minhash.MinhashDedupFilter(clusters), ParquetWriter(out)]),
    )
    for number, (tasks, steps) in enumerate(stages):
        logs = str(work / f"logs-{number}")
        LocalPipelineExecutor(steps, tasks, min(tasks, cores), logs, start_method="fork").run()


def changed(code: str, nodes: list[ast.AST], kind: str, rng: random.Random) -> str | None:
    if kind == "layout":
        return (
            re.sub(r"(?m)^(?= +(?:return|if|for)\b)", "\n", code) if "'''" not in code and '"""' not in code else None
        )
    if kind == "comment":
        return f"# Adapted from release {rng.randrange(100)}\n{code}"
    if kind == "renamed":
        stored = sorted({node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)})
        name = rng.choice(stored) if stored else None
        uses = sum(isinstance(node, ast.Name) and node.id == name for node in nodes)
        renamed, count = re.subn(rf"\b{name}\b", f"{name}_value", code)
        return renamed if name and count == uses else None  # Else a string, an attribute or a keyword changes too.
    if kind == "mutant":
        mutant = re.sub(r"(?m)^( +if [\w.]+) == ", r"\1 != ", code, count=1)
        return mutant if mutant != code and '"""' not in code else None
    return code


def planted(rows: list[dict[str, str]]) -> Iterator[dict[str, str]]:
    """Changed copies of distinct rows. The id of each has its kind and its original's id."""
    from sagkit.languages.syntax import python_tree

    rng, count = random.Random(0), int(PLANTED_SHARE * len(rows))
    times = Counter(row["target"] for row in rows)
    originals = [row for row in rows if times[row["target"]] == 1]
    rng.shuffle(originals)
    unused = (
        (row, tree) for row in originals if not row["target"][0].isspace() and (tree := python_tree(row["target"]))
    )

    def copies(kind: str) -> Iterator[dict[str, str]]:
        for row, tree in unused:
            code = changed(row["target"], list(ast.walk(tree)), kind, rng)
            if code and (kind == "verbatim" or code != row["target"]):
                before, after = (TOKEN.findall(text.casefold()) for text in (row["target"], code))
                if Indel.normalized_similarity(before, after) >= SIMILARITY:
                    yield {"id": f"{kind} {row['id']}", "source": row["source"], "target": code}

    return chain.from_iterable(islice(copies(kind), count) for kind in (*COPIES, "mutant"))


def prepare(folder: Path, code: Path, count: int) -> None:
    from decontamination import functions_in

    found = islice(chain(functions_in(code, "report"), functions_in(code, "tune")), count)
    rows = [{"id": str(number), **row} for number, row in enumerate(found)]
    table, cores = pa.Table.from_pylist([*rows, *planted(rows)]), len(os.sched_getaffinity(0))
    pq.write_table(table, folder / "train.parquet")
    (folder / "parts").mkdir()
    for part in range(cores):  # datatrove gives each task whole files.
        pq.write_table(
            table[len(table) * part // cores : len(table) * (part + 1) // cores], folder / f"parts/{part}.parquet"
        )
    size = f"{table.nbytes / 1e6:.0f} MB"
    print(
        f"{len(rows):,} functions and {len(table) - len(rows):,} planted rows, {size}, on {cores} core(s)", flush=True
    )


def recall(folder: Path, output: Path) -> float:
    ids = pq.read_table(folder / "train.parquet", columns=["id"])["id"].to_pylist()
    kept = {
        name for file in output.rglob("*.parquet") for name in pq.read_table(file, columns=["id"])["id"].to_pylist()
    }
    found: dict[str, list[bool]] = {kind: [] for kind in (*COPIES, "mutant")}
    for name in ids:
        kind, _, original = name.rpartition(" ")
        if kind:
            found[kind].append(not {name, original} <= kept)
    share = fmean(flag for kind in COPIES for flag in found[kind])
    shares = ", ".join(f"{kind} {fmean(flags):.1%}" for kind, flags in found.items() if flags)
    print(f"  recall {share:.1%}; {len(ids) - len(kept):,} rows removed: {shares}", flush=True)
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=60_000, help="how many functions to take")
    parser.add_argument("--code", type=Path, default=Path(sysconfig.get_path("purelib")), help="a folder of Python")
    parser.add_argument("--peer", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        peer(Path(options.peer[0]), *map(int, options.peer[1:]))
        return
    with TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as pool:  # A child process starts at its parent's peak memory.
            pool.submit(prepare, folder, options.code, options.rows).result()
        command = ["-m", "sagkit", "augment", folder / "train.parquet", "--language=python", "--mode=dedup"]
        ours, _ = measured("sagkit", *command, "-o", folder / "out")
        wanted, times = recall(folder, folder / "out") - RECALL_MARGIN, []
        for settings in PEER_SETTINGS:
            label = "datatrove: {}-grams, {} bands of {}".format(*settings)
            seconds, _ = measured(label, __file__, "--peer", folder, *settings)
            if recall(folder, folder / "peer-{}-{}-{}/out".format(*settings)) >= wanted:
                times.append(seconds)
    if not times:
        print("No setting of datatrove reaches sagkit's recall.")
        return
    met = "met" if ours <= min(times) else "MISSED"
    print(f"At that recall, datatrove takes {min(times) / ours:.2f} times as long, so the target of 1 is {met}")


if __name__ == "__main__":
    main()
