"""Calling functions through a typed language's harness with chosen inputs, for the harnesses' tests."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.probes import Branch
from sagkit.execution.differential.calls.protocol import Call, Outcome, Request, Signature
from sagkit.execution.differential.calls.runner import Driver, Job, Runner, Target
from sagkit.execution.differential.calls.units import Callee, CallSettings
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.outline import functions_of


class Called(NamedTuple):
    signature: Signature
    branches: Sequence[Branch]
    outcomes: Sequence[Outcome]

    @property
    def results(self) -> list[Any]:
        return [outcome.result for outcome in self.outcomes]


def _drive(inputs: Sequence[Any], target: Target) -> Driver[Called]:
    calls = [given if isinstance(given, Request | Call) else Call(given) for given in inputs]
    outcomes = yield [call if isinstance(call, Request) else Request(call, 10_000) for call in calls]
    return Called(target.signatures[0], target.branches, outcomes)


def call_all(
    toolchain: Toolchain, files: Mapping[str, Mapping[str, Sequence[Any]]], context: Context | None = None
) -> dict[str, Any]:
    """`files` has each code's inputs by function: arguments, calls or requests. `f 1` is the second overload of `f`."""
    jobs = {}
    for code, functions in files.items():
        for key, inputs in functions.items():
            name, _, place = key.partition(" ")
            part = [part for part in functions_of(code, toolchain.language) if part.name == name][int(place or 0)]
            jobs[key] = Job([Callee(code, part, len(part.parameters), context or Context())], partial(_drive, inputs))
    with Runner(toolchain, CallSettings(seconds=0.1, max_overruns=8)) as runner:
        return dict(zip(jobs, runner.run(list(jobs.values())), strict=True))
