"""Units of code for batch compilation: each gets its own namespace in one program, and each function an address."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.probes import Branch
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.languages.outline import Part

# Several times what Python takes on a slow processor, so that the steps run out first.
_SECONDS_PER_STEP = 5e-6


class Callee(NamedTuple):
    """A `function` of `code`, to be called with its first `arity` parameters."""

    code: str
    function: Part
    arity: int
    context: Context = Context()


class Unit(NamedTuple):
    """A piece of code, and its callees by number. Each failure to compile moves it to its language's next `attempt`."""

    code: str
    context: Context
    callees: Mapping[int, Callee]
    attempt: int = 0

    @property
    def name(self) -> str:
        return f"unit_{min(self.callees)}"

    def marked(self, annotation: str) -> str:
        """The code with `annotation` before each callee, and the callee's byte offset in place of its `{}`."""
        code = bytearray(self.code.encode())
        for start in sorted({callee.function.span[0] for callee in self.callees.values()}, reverse=True):
            code[start:start] = annotation.format(start).encode()
        return code.decode()


class CallSettings(NamedTuple):
    """How functions are called. Only Python's harness reads the last four."""

    seconds: float  # The processor time of a call, besides what its steps may take.
    max_overruns: int  # After this many of a round's calls end the harness, the function's others are not tried.
    is_source: bool = True  # Whether the code is the reference, and is so built to notice overflow.
    max_lines: int = 0  # The limit on the lines that a call executes, or 0 for none.
    max_reply: int = 2**16  # The limit on a reply's characters.
    for_assertions: bool = False  # Use no probes, record literals, and check each call again as a test would make it.
    any_set_order: bool = False  # Also check each call with its sets in other orders.

    def seconds_for(self, max_steps: int) -> float:
        return round(self.seconds + max_steps * _SECONDS_PER_STEP, 3)


class Entry(NamedTuple):
    """How to call a callee: the program that can be `run` on requests, its `address` there, and its unit's probes."""

    run: Callable[[str], ProcessResult]
    address: str
    branches: Sequence[Branch]  # Empty if the unit only compiled without probes.


class BuildError(NamedTuple):
    """Why a callee cannot be run. `compiles` is true if its code does, and only the call to it does not."""

    message: str
    compiles: bool = False


Built = dict[int, Entry | BuildError]


def harness_files(language: str) -> dict[str, str]:
    """The text of each file of a compiled language's harness, by name."""
    return {path.name: path.read_text("utf-8") for path in sorted(Path(__file__).with_name(language).glob("harness/*"))}
