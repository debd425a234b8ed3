"""Recording what a function does on given inputs. Inputs on which it fails, overflows or varies are discarded."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sagkit.execution.differential.batch_sources import Callee
from sagkit.execution.differential.calling import CallResults, CallSettings, Outcome, Planner, Signature, call_all
from sagkit.execution.differential.context import Context
from sagkit.execution.differential.input_generator import InputGenerator
from sagkit.execution.differential.parameters import from_type_code, python_parameters
from sagkit.execution.differential.values import Arguments, is_comparable, same_value
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.outline import Part


class Original(NamedTuple):
    """A `function` of `code`, to be recorded. For Python, `type_hints` pair parameters with declarations of them."""

    code: str
    function: Part
    type_hints: tuple[tuple[str, str], ...] = ()
    context: Context = Context()
    examples: tuple[str, ...] = ()  # Calls in Python's syntax. Those of other functions are ignored.
    preconditions: tuple[str, ...] = ()  # Python expressions. Those that name other parameters are ignored.

    @property
    def names(self) -> list[str]:
        """The parameters that are given inputs. One that has a default keeps it."""
        return [parameter.name for parameter in self.function.parameters if not parameter.is_optional]


class Case(NamedTuple):
    """One call, and what the function did."""

    arguments: Arguments
    outcome: Outcome

    @property
    def changed(self) -> list[int]:
        """The positions of the arguments that the call changed."""
        pairs = enumerate(zip(self.arguments, self.outcome.after, strict=True))
        return [at for at, (before, after) in pairs if not same_value(before, after, 1e-6)]


class Behaviour(NamedTuple):
    """A function's recorded cases. If it has none, `skip_reason` says why."""

    original: Original
    cases: Sequence[Case] = ()
    signature: Signature = Signature()
    skip_reason: str = ""
    compiles: bool = True

    @property
    def has_effect(self) -> bool:
        """Whether any call returned, printed or changed something. If none did, an empty function does the same."""
        return any(
            case.outcome.result is not None or case.outcome.printed.strip() or case.changed for case in self.cases
        )


def generated_inputs(originals: Sequence[Original], count: int, seed: int) -> Planner:
    """A planner that gives each of the `originals` up to `count` random inputs."""

    def plan(number: int, signature: Signature) -> list[Arguments]:
        original, codes = originals[number], signature.types
        if codes is None:
            parameters = python_parameters(original.function.text, original.names, dict(original.type_hints))
        else:
            parameters = list(map(from_type_code, original.names, codes))
        sizes = [int(size) for size in re.findall(r"\d+", " ".join(codes or ()))]
        return InputGenerator(parameters, original.function.text, original.function.name, seed, sizes).generate(count)

    return plan


def _is_usable(outcomes: Sequence[Outcome], runs: int) -> bool:
    first, distinct = outcomes[0], {repr(outcome._replace(seconds=0)) for outcome in outcomes}
    if first.error or first.overrun or len(outcomes) < runs or len(distinct) > 1:
        return False
    return bool(first.literals) or is_comparable([first.result, list(first.after)])


def _behaviour(original: Original, results: CallResults, runs: int) -> Behaviour:
    cases = [
        Case(arguments, min(outcomes, key=lambda outcome: outcome.seconds))
        for arguments, outcomes in zip(results.calls, results.outcomes, strict=False)
        if _is_usable(outcomes, runs)
    ]
    reason = results.skip_reason
    if not (cases or reason):
        has_objects = any(not is_comparable(outcomes[0].result) for outcomes in results.outcomes)
        reason = "gives what cannot be compared" if has_objects else "fails, overflows or varies on every input"
    return Behaviour(original, cases, results.signature, reason and f"the source {reason}", results.compiles)


def record(
    toolchain: Toolchain, originals: Sequence[Original], plan: Planner, settings: CallSettings
) -> list[Behaviour]:
    """Run each function in the sandbox, on the inputs that `plan` gives it."""
    callees = [Callee(original.code, original.function, len(original.names)) for original in originals]
    results = call_all(toolchain, callees, plan, settings)
    return [_behaviour(*pair, settings.runs) for pair in zip(originals, results, strict=True)]
