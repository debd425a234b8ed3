"""Recording what a source function does. Inputs on which it is undefined, or on which it varies, are discarded."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.probes import Branch
from sagkit.execution.differential.calls.protocol import Call, Outcome, Request
from sagkit.execution.differential.calls.runner import Driver, Job, Runner, Target, Uncallable
from sagkit.execution.differential.calls.units import CallSettings
from sagkit.execution.differential.calls.value_types import TypeMismatchError
from sagkit.execution.differential.calls.values import Tolerance, is_comparable, same_value
from sagkit.execution.differential.inputs.constants import Constants, code_in_reach, constants_of
from sagkit.execution.differential.inputs.edge_cases import Edge, edges_of, is_unbounded, relies_on_wrapping
from sagkit.execution.differential.inputs.generator import complexity
from sagkit.execution.differential.inputs.search import Trial
from sagkit.execution.differential.originals import InputSpace, Original, constants_in_reach, peers_of, python_signature
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.outline import parts_of

SOURCE_SETTINGS = CallSettings(seconds=0.5, max_overruns=8)
MAX_STEPS = 20_000
# Where those steps leave too few cases, or a branch unreached, a few inputs get many more. Python gets a tenth.
_HEAVY_STEPS, _HEAVY_CASES, _ENOUGH_CASES = 5_000_000, 2, 20
_CONFIRMED_EARLIER = 12


class Case(NamedTuple):
    """One call, and what the function did. `edge` is empty for an ordinary input."""

    call: Call
    outcome: Outcome
    edge: str = ""
    is_example: bool = False

    @property
    def changed(self) -> list[int]:
        """The positions of the arguments that the call changed. An object is known only as it is afterwards."""
        pairs = enumerate(zip(self.call.arguments, self.outcome.after, strict=False))
        return [at for at, (before, after) in pairs if not _is_unchanged(before, after)]

    @property
    def effect(self) -> tuple[Any, ...]:
        """All that the call did. It has no true item if it did nothing."""
        outcome = self.outcome
        changed = [outcome.after[at] for at in self.changed]
        result = [] if outcome.result is None else [outcome.result]
        return result, outcome.printed.strip(), outcome.thrown.partition(":")[0], outcome.changes, changed


def _is_unchanged(before: Any, after: Any) -> bool:
    return "'new'" in repr(before) or not is_comparable(after) or same_value(before, after, Tolerance(1e-6))


class Behaviour(NamedTuple):
    """A function's recorded cases, the ordinary and simple ones first. If it has none, `skip_reason` says why."""

    space: InputSpace
    cases: Sequence[Case] = ()
    branches: Sequence[Branch] = ()  # All those of its file.
    skip_reason: str = ""
    compiles: bool = True

    @property
    def original(self) -> Original:
        return self.space.original

    @property
    def has_effect(self) -> bool:
        """Whether any call returned, printed or changed something. If none did, an empty function does the same."""
        return any(any(case.effect) for case in self.cases)


def _is_usable(outcome: Outcome) -> bool:
    return outcome.is_defined and (bool(outcome.literals) or is_comparable(outcome.result))


def _ask(calls: Sequence[Call], max_steps: int = MAX_STEPS, run: int = 1) -> Driver[list[Trial]]:
    outcomes = yield [Request(call, max_steps, run) for call in calls]
    return [(call, outcome) for call, outcome in zip(calls, outcomes, strict=True) if outcome]


def _confirmed(trials: Sequence[Trial]) -> Driver[list[Trial]]:
    """The usable trials that go the same way a second time, as do the function's own earlier calls in them."""
    usable = [(call, outcome) for call, outcome in trials if _is_usable(outcome)]
    steps = [
        (number, Call(arguments, call.receiver, call.earlier[:at]))
        for number, (call, _) in enumerate(usable)
        for at, (function, arguments) in enumerate(call.earlier[:_CONFIRMED_EARLIER])
        if not function
    ]
    requests = [Request(call, max(outcome.steps, MAX_STEPS), 2) for call, outcome in usable]
    outcomes = yield requests + [Request(call, MAX_STEPS, run) for _, call in steps for run in (1, 2)]
    again, earlier = outcomes[: len(usable)], outcomes[len(usable) :]
    pairs: list[tuple[int, Outcome | None, Outcome | None]]
    pairs = [(number, first, again[number]) for number, (_, first) in enumerate(usable)]
    pairs += [(number, earlier[2 * at], earlier[2 * at + 1]) for at, (number, _) in enumerate(steps)]
    varying = {number for number, first, second in pairs if not (first and second and first.does_as(second))}
    return [trial for number, trial in enumerate(usable) if number not in varying]


def as_cases(space: InputSpace, trials: Sequence[Trial], known: Sequence[Case] = ()) -> list[Case]:
    """Tell the edge cases from the ordinary ones, beside the cases that are `known` already.

    The source was written for any kind of input that the user's examples have, and for any input that takes a branch
    which no ordinary input takes.
    """
    code = code_in_reach(space.original.function, parts_of(space.original.code, space.language))
    examples, generator = space.examples(), space.generators(space.rng())[0]
    meant, shown = {edge for call in examples for edge in edges_of(call)}, [call.arguments for call in examples]
    meant |= {Edge.NEGATIVE} if re.search(r"\b\w?[aA]bs\s*\(", code) else set()
    tested = re.findall(r"return\b[^;\n]*?\b(\w+)\s*[<>=!]=?\s*0(?:\.0)?(?![\w.])", space.original.function.text)
    meant |= {Edge.ZERO, Edge.NEGATIVE} if set(tested) & set(space.original.names) else set()
    meant |= {Edge.OVERFLOW} if relies_on_wrapping(code) else set()

    def edges(call: Call, outcome: Outcome) -> set[Edge]:
        seen = {
            Edge.OVERFLOW: outcome.overflowed,
            Edge.THROW: outcome.thrown,
            Edge.SPARE_ITEMS: generator and generator.has_spare_items(call.arguments),
            Edge.NOT_FINITE: is_unbounded(outcome.result),
        }
        return (edges_of(call) | {edge for edge, is_seen in seen.items() if is_seen}) - meant

    found = [(trial, edges(*trial)) for trial in (*trials, *(case[:2] for case in known))]
    ordinary_hits = {hit for (_, outcome), own in found if not own for hit in outcome.hits}
    cases = []
    for (call, outcome), own in found[: len(trials)]:
        # An overflow may take a branch by accident, but one that is caught and thrown was foreseen.
        is_meant = (Edge.OVERFLOW not in own or Edge.THROW in own) and not ordinary_hits.issuperset(outcome.hits)
        is_example = call.arguments in shown and not call.earlier
        edge = "" if is_meant or is_example else next((edge.value for edge in Edge if edge in own), "")
        cases.append(Case(call, outcome._replace(compared=()), edge, is_example))
    return sorted(cases, key=lambda case: (bool(case.edge), complexity(case.call)))


def own_branches(branches: Sequence[Branch], spans: Sequence[tuple[int, int]]) -> set[int]:
    """The numbers of the branches that are in these byte ranges, less any that may have been compiled out."""
    return {
        number
        for number, branch in enumerate(branches)
        if not branch.may_be_dead and any(start <= branch.offset < end for start, end in spans)
    }


def _why_none(trials: Sequence[Trial]) -> str:
    if not trials:
        return "has a precondition that no generated input meets. Give it an example"
    if any(outcome.is_defined and not is_comparable(outcome.result) for _, outcome in trials):
        return "gives what cannot be compared"
    errors = {outcome.error for _, outcome in trials}
    return "fails, varies or takes too long on every input" + (f": {min(errors)}" if "" not in errors else "")


def _explore(space: InputSpace, target: Target) -> Driver[Behaviour]:
    original, language, functions = space.original, space.language, space.functions
    signatures = [python_signature(original, own) for own in functions] if language == "python" else target.signatures
    constants = constants_in_reach(functions[0], original.code, language)
    constants = constants.joined(constants_of(" ".join(original.preconditions), "python"))
    space = space._replace(signatures=signatures, constants=constants)
    search, own = space.search(space.rng()), own_branches(target.branches, [original.function.span])
    try:
        examples = [*space.examples(), *space.on_shown_objects()]
    except TypeMismatchError:
        return Behaviour(space, skip_reason="the source takes other types than an example gives it")
    trials: list[Trial] = []
    for draw in (partial(search.random_calls, examples), partial(search.varied_calls, space.constants)):
        trials += (new := (yield from _ask(draw())))
        for trial in new:
            search.note(*trial)
    trials += yield from search.explore(_ask, own)
    slow = sorted(
        (call for call, outcome in trials if outcome.overrun),
        key=lambda call: (Edge.NEGATIVE in edges_of(call), complexity(call)),
    )
    lacking = _ENOUGH_CASES - sum(outcome.is_defined for _, outcome in trials)
    steps = _HEAVY_STEPS // (10 if language == "python" else 1)
    if slow and lacking > 0:
        trials += yield from _ask(slow[:lacking], steps // 5)
    elif slow and own - search.hits:
        heavy = yield from _ask(slow[:_HEAVY_CASES], steps)
        trials += [trial for trial in heavy if not search.hits.issuperset(trial[1].hits)][:1]
    cases = as_cases(space, (yield from _confirmed(trials)))
    return Behaviour(space, cases, target.branches, "" if cases else f"the source {_why_none(trials)}")


def _why_uncallable(space: InputSpace, why: Uncallable) -> str:
    has_headers = space.language == "cpp" and re.search(r'#\s*include\s*"', space.original.code)
    return f"the source {why.reason}" + ". Name its headers' folders with --include" * bool(
        has_headers and not why.compiles
    )


def _job(space: InputSpace, start: Callable[[Target], Driver[Any]]) -> Job[Any]:
    return Job([space.original.callee(function) for function in space.functions], start)


def record(runner: Runner, originals: Sequence[Original], seed: int) -> list[Behaviour]:
    """Search for inputs that take each function through all its branches, and to the boundaries between them."""
    language = runner.toolchain.language
    spaces = [
        InputSpace(own, language, [own.called, *peers_of(own, language)], (), Constants(), seed) for own in originals
    ]
    results = runner.run([_job(space, partial(_explore, space)) for space in spaces])
    return [
        Behaviour(space, skip_reason=_why_uncallable(space, result), compiles=result.compiles)
        if isinstance(result, Uncallable)
        else result
        for space, result in zip(spaces, results, strict=True)
    ]


def record_more(runner: Runner, wanted: Sequence[tuple[Behaviour, Sequence[Call]]]) -> list[list[Case]]:
    """What recorded functions do on further calls."""

    def replay(behaviour: Behaviour, calls: Sequence[Call], _: Target) -> Driver[list[Case]]:
        trials = yield from _confirmed((yield from _ask(calls)))
        return as_cases(behaviour.space, trials, behaviour.cases)

    results = runner.run([_job(behaviour.space, partial(replay, behaviour, calls)) for behaviour, calls in wanted])
    return [[] if isinstance(result, Uncallable) else result for result in results]


def record_calls(
    toolchain: Toolchain, wanted: Sequence[tuple[Original, Sequence[Call]]], settings: CallSettings, *, twice: bool
) -> list[list[Case]]:
    """What functions do on exactly these calls. With `twice`, a call must give the same in a second process."""

    def replay(calls: Sequence[Call], _: Target) -> Driver[list[Case]]:
        trials = yield from _ask(calls, 0)
        trials = (yield from _confirmed(trials)) if twice else trials
        return [Case(*trial) for trial in trials if _is_usable(trial[1])]

    with Runner(toolchain, settings) as runner:
        results = runner.run([Job([own.callee(own.function)], partial(replay, calls)) for own, calls in wanted])
    return [[] if isinstance(result, Uncallable) else result for result in results]
