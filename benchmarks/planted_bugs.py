"""How many planted bugs `verify` misses, in those of `cpp-python`'s references that agree with their sources.

    python benchmarks/planted_bugs.py
    python benchmarks/planted_bugs.py --split validation --save planted.jsonl
    python benchmarks/planted_bugs.py --load planted.jsonl

Every bug has a witness: an input on which the C++ source is well-defined and equals its reference, and on which the
bug changes the result. It is a test's input, a random variation of one, or the input that a guard was built around.
`verify` is not shown the witnesses, and has no part in finding them.
"""

import ast
import difflib
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from measuring import arguments, real_data, timed
from mutations import EDITS, Call, Guard, guards, lengths_of, mutants, varied
from witnesses import Job, cpp_outcomes, python_outcomes

import sagkit
from sagkit.core.storage import read_json_lines, write_json_lines
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.outline import Part, functions_of
from sagkit.languages.syntax import parse_python, python_literal

PAIR, GUARDS, SEED = "cpp:python", "rare guards", 0
VARIATIONS, MUTANTS_TRIED = 30, 4  # For each row, and for each row and kind.
# A mutant does not end if it takes 50 times the lines that its reference may take.
REFERENCE_LINES, MUTANT_LINES = 20_000, 1_000_000
OUTCOMES = ("differ", "only at the edges", "unverified", "agree")
Row = dict[str, Any]


class Subject(NamedTuple):
    """A reference that agrees, with the guards for it, and the inputs that may be witnesses."""

    row: Row
    function: Part
    guards: list[Guard]
    calls: list[Call]
    results: Sequence[Any] = ()

    def job(self, code: str) -> Job:
        return Job(code, self.function.name, self.calls)


def subject_of(row: Row) -> Subject:
    function, random = functions_of(row["source"], "cpp")[0], Random(f"{SEED} {row['id']}")
    nodes = ast.walk(parse_python("\n".join([*row["public_tests"], *row["tests"]])))
    called = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == function.name)
    calls = [json.loads(json.dumps(list(map(python_literal, node.args)))) for node in called]
    lengths, made = lengths_of(function, calls), guards(function, calls, random)
    variations = [varied(random.choice(calls), lengths, random) for _ in range(VARIATIONS)]
    distinct = {repr(call): call for call in (*calls, *variations, *(guard.call for guard in made))}
    return Subject(row, function, made, list(distinct.values()))


def is_same(outcome: Row, result: Any) -> bool:
    got = outcome.get("result")
    if isinstance(got, int | float) and isinstance(result, int | float) and float in (type(got), type(result)):
        return abs(got) < 1e300 and math.isclose(got, result, rel_tol=1e-3, abs_tol=1e-6)
    return "result" in outcome and got == result


def with_results(subjects: list[Subject], judge: Judge, cpp: Toolchain) -> list[Subject]:
    """Keep the calls on which the source is well-defined, and on which the reference gives its result."""

    def kept(subject: Subject, outcomes: list[Row]) -> Subject:
        pairs = zip(subject.calls, outcomes, strict=False)
        cases = [(call, outcome["result"]) for call, outcome in pairs if "result" in outcome]
        return subject._replace(calls=[call for call, _ in cases], results=[result for _, result in cases])

    def on_reference(subject: Subject) -> Subject:
        return kept(subject, python_outcomes(judge, subject.job(subject.row["target"]), REFERENCE_LINES))

    subjects = in_parallel(cpp, on_reference, subjects)
    found = cpp_outcomes(cpp, [subject.job(subject.row["source"]) for subject in subjects])
    return [
        kept(
            subject,
            [ours if is_same(ours, result) else {} for ours, result in zip(outcomes, subject.results, strict=True)],
        )
        for subject, outcomes in zip(subjects, found, strict=True)
        if outcomes
    ]


def planted(subject: Subject, kind: str, form: str, call: Call, got: Row, **changed: str) -> Row:
    """A row for `verify`, whose `source` or `prediction` is `changed`."""
    sides, [(side, code)] = {"source": subject.row["source"], "prediction": subject.row["target"]}, changed.items()
    lines = (text.replace("{ ", "{\n").replace("; ", ";\n").splitlines() for text in (sides[side], code))
    diff = [line for line in difflib.ndiff(*lines) if line[0] in "+-"]
    witness = f"{subject.function.name}({', '.join(map(repr, call))})"
    before, after = subject.results[subject.calls.index(call)], got.get("error") or repr(got["result"])
    shown = {"diff": "\n".join(diff), "witness": f"{witness} was {before!r}, and is now {after}"}
    return {"id": subject.row["id"], **sides, **changed, "kind": kind, "form": form, **shown}


def witnessed(subject: Subject, kind: str, form: str, code: str, judge: Judge) -> Iterator[Row]:
    """The Python `code` as a planted bug, if one of the subject's calls shows that it is one."""
    outcomes = python_outcomes(judge, subject.job(code), MUTANT_LINES, stop_at_no_end=True)
    cases = zip(subject.calls, subject.results, outcomes, strict=False)
    if shown := [(call, got) for call, result, got in cases if not is_same(got, result)]:
        yield planted(subject, kind, form, *min(shown, key=lambda case: len(repr(case[0]))), prediction=code)


def interleaved(groups: Sequence[Sequence[Any]]) -> list[Any]:
    return [item for item in chain.from_iterable(zip_longest(*groups)) if item is not None]


def edited(subjects: list[Subject], kind: str, count: int, judge: Judge) -> list[Row]:
    """Each reference gets its first edit before any gets a second."""
    random = Random(f"{SEED} {kind}")
    made = [[(subject, code) for code in mutants(subject.row["target"], kind)] for subject in subjects]
    tried = [random.sample(some, min(len(some), MUTANTS_TRIED)) for some in random.sample(made, len(made))]
    bugs = (witnessed(subject, kind, "", code, judge) for subject, code in interleaved(tried))
    return list(islice(chain.from_iterable(bugs), count))


def with_guard(subject: Subject, guard: Guard, result: Any, language: str) -> str:
    """The function's code, which now starts by returning `result` if the guard holds."""
    if language == "cpp":
        condition = guard.cpp.format(*(parameter.name for parameter in subject.function.parameters))
        value = repr(result) if subject.function.text.startswith("char ") else json.dumps(result)
        return str(subject.row["source"].replace("{", f"{{ if ({condition}) return {value};", 1))
    tree = parse_python(subject.row["target"])
    function = next(node for node in tree.body if isinstance(node, ast.FunctionDef))
    condition = guard.python.format(*(parameter.arg for parameter in function.args.args))
    function.body[:0] = parse_python(f"if {condition}: return {result!r}").body
    return ast.unparse(tree)


def guarded(subjects: list[Subject], count: int, judge: Judge, cpp: Toolchain) -> list[Row]:
    """The forms take turns, and each goes into both languages. A guard returns what some other input gives."""
    random, by_form = Random(f"{SEED} {GUARDS}"), dict[str, list[tuple[Subject, Guard, Any]]]()
    for subject in subjects:
        for guard in (guard for guard in subject.guards if guard.call in subject.calls):
            own = subject.results[subject.calls.index(guard.call)]
            if others := [result for result in subject.results if not is_same({"result": result}, own)]:
                alone = subject._replace(calls=[guard.call], results=[own])
                by_form.setdefault(guard.form, []).append((alone, guard, random.choice(others)))
    shuffled = [random.sample(by_form[form], len(by_form[form])) for form in sorted(by_form)]
    in_python = (
        witnessed(subject, GUARDS, f"{guard.form}, in Python", with_guard(subject, guard, result, "python"), judge)
        for subject, guard, result in interleaved([some[::2] for some in shuffled])
    )
    bugs = list(islice(chain.from_iterable(in_python), count // 2))
    in_cpp = interleaved([some[1::2] for some in shuffled])[: count - len(bugs)]
    jobs = [subject.job(with_guard(subject, guard, result, "cpp")) for subject, guard, result in in_cpp]
    for (subject, guard, _), job, outcomes in zip(in_cpp, jobs, cpp_outcomes(cpp, jobs), strict=True):
        if outcomes and "result" in outcomes[0] and not is_same(outcomes[0], subject.results[0]):
            bugs.append(planted(subject, GUARDS, f"{guard.form}, in C++", guard.call, outcomes[0], source=job.code))
    return bugs


def plant(rows: list[Row], count: int) -> list[Row]:
    """Up to `count` bugs of each kind, in those of the rows whose references agree."""
    pairs = [{"source": row["source"], "prediction": row["target"]} for row in rows]
    verdicts = sagkit.verify(pairs, PAIR)["rows"]
    print(f"{len(rows)} references: {dict(Counter(map(outcome_of, verdicts)))}")
    subjects = [subject_of(row) for row, found in zip(rows, verdicts, strict=True) if found["verdict"] == "agrees"]
    cpp = Toolchain("cpp", sagkit.Execution())
    with Judge(Toolchain("python", sagkit.Execution())) as judge:
        subjects = with_results(subjects, judge, cpp)
        kinds = in_parallel(cpp, lambda kind: edited(subjects, kind, count, judge), list(EDITS))
        bugs = [*chain.from_iterable(kinds), *guarded(subjects, count, judge, cpp)]
    return [bug | {"id": f"{number}-{bug['id']}"} for number, bug in enumerate(bugs, 1)]


def outcome_of(found: Row) -> str:
    if found["verdict"] == "differs":
        return "only at the edges" if found.get("at_edges") else "differ"
    return "agree" if found["verdict"] == "agrees" else "unverified"


def report(bugs: list[Row]) -> None:
    pairs = [{key: bug[key] for key in ("id", "source", "prediction")} for bug in bugs]
    seconds, result = timed(lambda: sagkit.verify(pairs, PAIR))
    counts: dict[str, Counter[str]] = {name: Counter() for name in (*EDITS, GUARDS)}
    counts |= {f"  {form}": Counter() for form in sorted({bug["form"] for bug in bugs} - {""})} | {"all": Counter()}
    for bug, outcome in zip(bugs, map(outcome_of, result["rows"]), strict=True):
        for name in {bug["kind"], f"  {bug['form']}", "all"} & set(counts):
            counts[name][outcome] += 1
        if outcome == "agree":
            print(f"{bug['id']} ({bug['form'] or bug['kind']}) agrees:\n{bug['diff']}\n  {bug['witness'][:400]}\n")
    print(f"{'':<32}{'planted':>8}", *(f"{name:>{len(name) + 2}}" for name in OUTCOMES))
    for name, count in counts.items():
        print(f"{name:<32}{count.total():>8}", *(f"{count[key]:>{len(key) + 2}}" for key in OUTCOMES))
    share = counts["all"]["agree"] / max(len(bugs), 1)
    print(f"{share:.1%} of the bugs agree, and the target is at most 3%. Verifying them took {seconds:.0f} s.")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--rows", type=int, help="plant bugs in only the first ROWS references")
    parser.add_argument("--bugs", type=int, default=100, help="the most bugs of each kind")
    parser.add_argument("--save", type=Path, help="write the planted rows to this JSONL file")
    parser.add_argument("--load", type=Path, help="verify the rows of this file, and plant none")
    given = parser.parse_args()
    if given.load:
        bugs = read_json_lines(given.load)
    else:
        bugs = plant(real_data("cpp-python", given.folder)[given.split].to_list()[: given.rows], given.bugs)
    if given.save:
        write_json_lines(given.save, bugs)
    report(bugs)


if __name__ == "__main__":
    main()
