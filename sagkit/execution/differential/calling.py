"""Calling functions in the sandbox, through their language's harness.

A request is a line: an address, the number of the run, a limit in seconds, and the arguments. Run 0 asks for a
`Signature`, and any other for an `Outcome`. A reply is a line of `sagkit` and JSON. After an overrun, the harness ends.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.execution.differential.building import Built, Refusal, builds
from sagkit.execution.differential.units import Subject, Unit
from sagkit.execution.differential.values import Arguments, UnfitError, encoded
from sagkit.execution.judging.judge import Judge, in_parallel, worker_count
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.faults import SYNTAX, static_faults

_PYTHON_HARNESS = Path(__file__).with_name("python_harness.py")
_MOST_UNITS, _LEAST_UNITS = 50, 8


class Signature(NamedTuple):
    """A kind is i, d, b, c or s, after a `[` and any fixed size for each level of lists; or has a `?`.

    Python has none. `bounds` are those of a C++ function's integer result.
    """

    kinds: Sequence[str] | None = None
    bounds: Sequence[int] | None = None


class Outcome(NamedTuple):
    """`after` is the arguments afterwards. An `error` may know its `line`, and come `on_loading` the code."""

    result: Any = None
    after: Sequence[Any] = ()
    printed: str = ""
    seconds: float = 0
    error: str = ""
    line: int | None = None
    on_loading: bool = False
    overrun: bool = False


class Role(NamedTuple):
    """Each call has so many `runs`, unless it fails. A function is given up after so many `overruns`."""

    is_source: bool
    runs: int
    seconds: float
    overruns: int


SOURCE, TRANSLATION = Role(True, 2, 0.04, 8), Role(False, 1, 1.0, 1)


@dataclass
class Called:
    """Each call's outcomes, up to where the function was given up. With no calls, `obstacle` says why."""

    obstacle: str = ""
    compiles: bool = True
    signature: Signature = Signature()  # noqa: RUF009
    calls: Sequence[Arguments] = ()
    outcomes: list[list[Outcome]] = field(default_factory=list)


# The calls to make of a subject, from its number and signature.
Planner = Callable[[int, Signature], Sequence[Arguments]]


def _parsed(stdout: str) -> Iterator[dict[str, Any]]:
    for text in re.findall(r"^sagkit(\{.*})\n", stdout, re.MULTILINE):
        try:
            yield json.loads(text)
        except (ValueError, RecursionError):
            yield {"error": "its result cannot be read"}


def _replies(
    run: Callable[[str], ProcessResult], requests: Sequence[tuple[int, str]], most_overruns: int
) -> dict[int, list[dict[str, Any]]]:
    """By subject. A harness that ends early is started again on the rest."""
    replies, overruns = defaultdict(list), Counter[int]()
    while requests:
        ended = run("".join(f"{line}\n" for _, line in requests))
        got = list(_parsed(ended.stdout))[: len(requests)]
        is_cut_short = len(got) < len(requests) and not (got and (got[-1].get("overrun") or ended.over == "time"))
        if is_cut_short:
            got.append({"overrun": True} if ended.over else {"error": "it crashes or exits"})
        for (number, _), reply in zip(requests, got, strict=False):
            replies[number].append(reply)
        overruns[requests[len(got) - 1][0]] += is_cut_short or bool(got[-1].get("overrun"))
        requests = [one for one in requests[len(got) :] if overruns[one[0]] < most_overruns]
    return replies


def _fields(kind: Any, reply: dict[str, Any]) -> Any:
    return kind(**{key: reply[key] for key in kind._fields if key in reply})


def _call(built: Built, is_typed: bool, plan: Planner, role: Role) -> dict[int, Called]:
    called, waiting = {number: Called() for number in built.addresses}, {}
    asked = [(number, f"{address} 0 10") for number, address in built.addresses.items()]
    described = _replies(built.run, asked, 1) if is_typed else {number: [{}] for number in called}
    for number, one in called.items():
        one.signature = signature = _fields(Signature, described[number][0])
        if is_typed and (signature.kinds is None or "?" in "".join(signature.kinds)):
            one.obstacle = (
                "takes a type that inputs cannot be made for" if signature.kinds else "cannot be called alone"
            )
            continue
        try:
            calls = plan(number, signature)
            texts = [encoded(arguments, signature.kinds) for arguments in calls]
        except UnfitError:
            one.obstacle = "takes other types"
            continue
        one.calls, one.outcomes = calls, [[] for _ in calls]
        waiting[number] = list(zip(texts, one.outcomes, strict=True))
    for run in range(1, role.runs + 1):
        requests = [
            (at, f"{built.addresses[at]} {run} {role.seconds} {text}") for at in waiting for text, _ in waiting[at]
        ]
        for number, replies in _replies(built.run, requests, role.overruns).items():
            answered = list(zip(waiting[number], (_fields(Outcome, reply) for reply in replies), strict=False))
            for (_, outcomes), outcome in answered:
                outcomes.append(outcome)
            waiting[number] = [call for call, outcome in answered if not (outcome.error or outcome.overrun)]
    for one in called.values():
        one.outcomes = list(filter(None, one.outcomes))
    return called


def _python_builds(judge: Judge, units: Sequence[Unit]) -> Iterator[Built | Refusal]:
    script = _PYTHON_HARNESS.read_text("utf-8")

    def run(code: str, requests: str) -> ProcessResult:
        return judge.run_script(script, f"{json.dumps(code)}\n{requests}")

    for unit in units:
        if faults := [fault for fault in static_faults(unit.code, "python") if fault.kind == SYNTAX]:
            yield from (Refusal(number, faults[0].message) for number in unit.subjects)
        else:
            yield Built(partial(run, unit.code), {at: one.function.full_name for at, one in unit.subjects.items()})


def call_all(toolchain: Toolchain, subjects: Sequence[Subject], plan: Planner, role: Role) -> list[Called]:
    """Subjects that have the same code are compiled once."""
    by_code: dict[str, dict[int, Subject]] = defaultdict(dict)
    for number, subject in enumerate(subjects):
        by_code[subject.code][number] = subject
    units, is_typed = [Unit(*one) for one in by_code.items()], toolchain.language != "python"
    size = min(max(math.ceil(len(units) / worker_count(toolchain)), _LEAST_UNITS), _MOST_UNITS) if is_typed else 1

    def work(batch: Sequence[Unit]) -> dict[int, Called]:
        called: dict[int, Called] = {}
        for one in builds(toolchain, batch, role.is_source) if is_typed else _python_builds(judge, batch):
            if isinstance(one, Built):
                called |= _call(one, is_typed, plan, role)
            else:
                obstacle = "cannot be called alone" if one.compiles else f"does not compile: {one.message}"
                called[one.subject] = Called(obstacle, one.compiles)
        return called

    with Judge(toolchain) as judge:
        batches = [units[start : start + size] for start in range(0, len(units), size)]
        found = in_parallel(toolchain, work, batches, "running sources" if role.is_source else "running translations")
    merged = {number: one for called in found for number, one in called.items()}
    return [merged[number] for number in range(len(subjects))]
