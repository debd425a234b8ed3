"""Recall of `decontaminate.against=humaneval,mbpp` on planted rows, and its false drops on real code.

    python benchmarks/decontamination.py --from DIR [--clean PATH ...] [--half tune] [--show]

Each problem is disguised in several ways and put between two of the standard library's functions. Problems and clean
rows are divided in two by a hash. The thresholds were chosen with `--half tune`, which sees only one half of each. The
default plants the other half of the problems, and searches the other half of the clean rows for all of the problems.
"""

import ast
import random
import sysconfig
import textwrap
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from datasets import Dataset
from measuring import arguments, real_data

import sagkit
from sagkit.data.overlap.contamination import Benchmark, BenchmarkIndex
from sagkit.data.overlap.minhash import SIMILARITY
from sagkit.data.overlap.split_comparison import held_out
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import Row, rows_of
from sagkit.languages.syntax import python_tree

BENCHMARKS = ("humaneval", "mbpp")
CLEAN = ("django", "conala", "cpp-python")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def half_of(key: str) -> str:
    return ("tune", "report")[zlib.crc32(key.encode()) >> 8 & 1]


def functions_in(folder: Path, half: str) -> Iterator[dict[str, str]]:
    """A row for each function and method in the half's files, with its docstring or name as the source."""
    for path in sorted(folder.rglob("*.py")):
        name = path.relative_to(folder)
        if half_of(name.as_posix()) != half or "site-packages" in name.parts:
            continue
        text = path.read_text("utf-8", "replace")
        lines, nodes = text.split("\n"), getattr(python_tree(text), "body", [])
        for node in (inner for top in nodes for inner in (top.body if isinstance(top, ast.ClassDef) else [top])):
            if isinstance(node, FUNCTIONS):
                source = (ast.get_docstring(node) or node.name).encode(errors="replace").decode()
                yield {"source": source, "target": textwrap.dedent("\n".join(lines[node.lineno - 1 : node.end_lineno]))}


def rewritten(code: str, *changes: str) -> str:
    """`code` as `ast.unparse` lays it out, which drops comments and redundant brackets, after some changes."""
    tree = python_tree(code)
    nodes = list(ast.walk(tree))
    functions = [node for node in nodes if isinstance(node, FUNCTIONS)]
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)} | {node.name for node in functions}
    names = {name: f"name_{number}" for number, name in enumerate(sorted(own))} if "names" in changes else {}
    for node in nodes:
        for field in ("id", "arg", "name"):
            if isinstance(node, (ast.Name, ast.arg, *FUNCTIONS)) and getattr(node, field, None) in names:
                setattr(node, field, names[getattr(node, field)])
        if "annotations" in changes and isinstance(node, ast.arg):
            node.annotation = None if node.annotation else ast.Name("int")
    for function in functions:
        if "docstrings" in changes:
            is_text = [isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant) for line in function.body]
            function.body = [line for line, gone in zip(function.body, is_text, strict=True) if not gone]
        if "annotations" in changes:
            function.returns = None
    if "statement" in changes:
        functions[0].body.insert(-1, python_tree("print('done')").body[0])
    return ast.unparse(tree)


def disguises(row: Row) -> dict[str, str]:
    code = row.get("code_prefix", "") + row["target"]
    if "code_prefix" in row:
        function = python_tree(code).body[-1]
        request = next(line.value.value for line in function.body if isinstance(line, ast.Expr))
    else:
        request = row["source"].partition(" Your code should pass")[0]
    return {
        "verbatim": code,
        "reformatted": rewritten(code),
        "no comments or docstrings": rewritten(code, "docstrings"),
        "and renamed": rewritten(code, "docstrings", "names"),
        "and annotations added or removed": rewritten(code, "docstrings", "names", "annotations"),
        "renamed, with a statement added": rewritten(code, "docstrings", "names", "statement"),
        "the request alone, rewrapped": textwrap.fill(" ".join(request.split()), 60),
    }


def as_rows(rows: list[dict[str, str]]) -> Dataset:
    return Dataset.from_list([{"source": row["source"], "target": row["target"]} for row in rows])


def recall(index: BenchmarkIndex, benchmarks: list[Benchmark], hosts: list[str], half: str, show: bool) -> None:
    chance = random.Random(0)
    for name, rows, _ in benchmarks:
        problems = [disguises(row) for row in rows if half_of(row["id"]) == half]
        for kind in problems[0]:
            planted = []
            for problem in problems:
                before, after = chance.sample(hosts, 2)
                if "request" in kind:
                    planted.append({"source": f"I need help. {problem[kind]} Keep it short.", "target": before})
                else:
                    planted.append({"source": "Write a module.", "target": f"{before}\n\n{problem[kind]}\n\n{after}"})
            found = index.search(as_rows(planted))
            print(f"{name:10} {kind:34} {len(found):4} of {len(planted)}  {len(found) / len(planted):6.1%}")
            if show and kind in ("no comments or docstrings", "and renamed", "the request alone, rewrapped"):
                print(*(f"    missed {own[kind]!r}" for row, own in enumerate(problems) if row not in found), sep="\n")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--clean", type=Path, nargs="*", default=[], help="further folders of Python, or datasets")
    parser.add_argument("--half", choices=("tune", "report"), default="report")
    parser.add_argument("--show", action="store_true", help="print the missed and the dropped rows")
    options = parser.parse_args()
    benchmarks = []
    for name in BENCHMARKS:
        data = real_data(name, options.folder)
        rows = [row for split in held_out(data) for row in rows_of(data[split])]
        seen = [row for row in rows if options.half == "report" or half_of(row["id"]) == "tune"]
        benchmarks.append(Benchmark(name, seen, record_of(data)))

    def in_half(data: Dataset) -> list[Row]:
        return [row for row in rows_of(data) if half_of(row["group"]) == options.half]

    clean = {"standard library": list(functions_in(Path(sysconfig.get_path("stdlib")), options.half))}
    clean |= {name: in_half(real_data(name, options.folder)["train"]) for name in CLEAN}
    for path in options.clean:
        is_code = path.is_dir() and any(path.rglob("*.py"))
        clean[path.name] = (
            list(functions_in(path, options.half)) if is_code else in_half(sagkit.load_data(path)["train"])
        )
    index, hosts = BenchmarkIndex(benchmarks, SIMILARITY), []
    for name, rows in clean.items():
        leaks = index.search(as_rows(rows))
        hosts = hosts or [row["target"] for number, row in enumerate(rows) if number not in leaks]
        kinds = Counter(f"{benchmarks[leak.benchmark].name}_{leak.kind}" for leak in leaks.values())
        print(f"{name:20} dropped {len(leaks):4} of {len(rows):7,}  {dict(kinds)}")
        for number, leak in leaks.items() if options.show else ():
            problem = next(row for row in benchmarks[leak.benchmark].rows if row["id"] == leak.problem)
            side = "source" if leak.kind == "text" else "target"
            print(f"    {leak.kind} {leak.problem} {problem[side][:300]!r}\n      in {rows[number][side][:300]!r}")
    recall(index, benchmarks, hosts, options.half, options.show)


if __name__ == "__main__":
    main()
