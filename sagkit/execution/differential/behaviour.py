"""What a source function does on generated inputs. Those on which it fails, overflows or varies are discarded."""

import ast
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.calling import SOURCE, Called, Outcome, Signature, call_all
from sagkit.execution.differential.cases import parameter_of, varied_calls
from sagkit.execution.differential.signatures import Parameter, declared_parameter, parameters
from sagkit.execution.differential.units import Subject
from sagkit.execution.differential.values import Arguments, is_comparable
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.outline import Part


class Original(NamedTuple):
    """A `function` of `code`. Python's parameters take their types from its `counterpart`, if they have none."""

    code: str
    function: Part
    counterpart: Part | None = None

    @property
    def names(self) -> list[str]:
        """Parameters that have a default keep it."""
        return [one.name for one in self.function.parameters if not one.is_optional]


class Case(NamedTuple):
    arguments: Arguments
    outcome: Outcome


class Behaviour(NamedTuple):
    """With no `cases`, `obstacle` says why."""

    original: Original
    cases: Sequence[Case] = ()
    signature: Signature = Signature()
    obstacle: str = ""
    compiles: bool = True


def _python_parameters(original: Original) -> list[Parameter]:
    with warnings.catch_warnings(action="ignore"):
        node: Any = ast.parse(textwrap.dedent(original.function.text)).body[0]
    guesses = {one.name: one for one in parameters(node, "")}
    theirs = original.counterpart.parameters if original.counterpart else ()
    types = {one.name: one.type for one in theirs}
    if len(theirs) == len(original.function.parameters):
        types = {ours.name: one.type for ours, one in zip(original.function.parameters, theirs, strict=True)}
    bare = {one.name for one in original.function.parameters if not one.type}
    return [
        declared_parameter(name, types[name])
        if name in bare and types.get(name)
        else guesses.get(name, Parameter(name))
        for name in original.names
    ]


def _is_usable(outcomes: Sequence[Outcome]) -> bool:
    first, seen = outcomes[0], {repr(one._replace(seconds=0)) for one in outcomes}
    is_sound = not (first.error or first.overrun) and is_comparable([first.result, list(first.after)])
    return is_sound and len(outcomes) == SOURCE.runs and len(seen) == 1


def _behaviour(original: Original, called: Called) -> Behaviour:
    cases = [
        Case(arguments, min(outcomes, key=lambda one: one.seconds))
        for arguments, outcomes in zip(called.calls, called.outcomes, strict=False)
        if _is_usable(outcomes)
    ]
    obstacle = called.obstacle
    if not (cases or obstacle):
        has_objects = any(not is_comparable(row[0].result) for row in called.outcomes)
        obstacle = "gives what cannot be compared" if has_objects else "fails, overflows or varies on every input"
    return Behaviour(original, cases, called.signature, obstacle and f"the source {obstacle}", called.compiles)


def observe(toolchain: Toolchain, originals: Sequence[Original], seed: int) -> list[Behaviour]:
    def plan(number: int, signature: Signature) -> list[Arguments]:
        original, kinds = originals[number], signature.kinds
        if kinds is None:
            taken = _python_parameters(original)
        else:
            taken = [parameter_of(name, kind) for name, kind in zip(original.names, kinds, strict=False)]
        return varied_calls(taken, kinds or (), original.function.text, original.function.name, seed)

    subjects = [Subject(one.code, one.function, len(one.names)) for one in originals]
    return list(map(_behaviour, originals, call_all(toolchain, subjects, plan, SOURCE)))
