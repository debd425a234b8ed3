"""Differential testing with a cache: a source function is run once, and is then the test of all its translations."""

from collections.abc import Sequence

from sagkit.core.store import Store
from sagkit.execution.differential.calling import CallSettings
from sagkit.execution.differential.comparison import Comparand, compare
from sagkit.execution.differential.recording import Behaviour, Original, generated_inputs, record
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import Verdict

_INPUTS = 100
# The second run shows which results vary.
_SETTINGS = CallSettings(runs=2, seconds=0.04, max_overruns=8)


class DifferentialTester:
    """Records what source functions do on generated inputs, and compares translations with those records."""

    def __init__(self, source: str, target: str, settings: Execution, seed: int) -> None:
        self.source, self.target, self._seed = Toolchain(source, settings), Toolchain(target, settings), seed
        self.target.cancelled, store = self.source.cancelled, Store()
        self._store = store
        self._verdicts = store.table(Verdict, self.target.fingerprint)

    def record(self, originals: Sequence[Original], *, held_out: bool = False) -> list[Behaviour]:
        """What each source function does. `held_out` inputs are a second sample, for a verdict on a chosen answer."""
        seed = self._seed + 2**32 * held_out
        return self._store.table(Behaviour, self.source.fingerprint, seed).get(
            originals, lambda new: record(self.source, new, generated_inputs(new, _INPUTS, seed), _SETTINGS)
        )

    def compare(self, comparands: Sequence[Comparand]) -> list[Verdict]:
        """The verdict on each translation. It is `UNVERIFIED` if the source's cases are too few or all alike."""
        return self._verdicts.get(comparands, lambda new: compare(self.target, new))
