"""Differential testing with a cache: a source function is run once, and is then the test of all its translations."""

from collections.abc import Sequence

from sagkit.core.store import Store
from sagkit.execution.differential.behaviour import Behaviour, Original, observe
from sagkit.execution.differential.comparison import Claim, compare
from sagkit.execution.differential.findings import Finding
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution


class DifferentialTester:
    """Records what source functions do on generated inputs, and compares translations with those records.

    Args:
        source: The sources' language.
        target: The translations' language.
        settings: The sandbox's limits.
        seed: The seed of the generated inputs.
        store: Where records and verdicts are cached. The default lasts as long as this object.
    """

    def __init__(self, source: str, target: str, settings: Execution, seed: int, store: Store | None = None) -> None:
        self.source, self.target, self._seed = Toolchain(source, settings), Toolchain(target, settings), seed
        self.target.cancelled, store = self.source.cancelled, store or Store()
        self._behaviours = store.table(Behaviour, self.source.fingerprint, seed)
        self._verdicts = store.table(Finding, self.target.fingerprint)

    def record(self, originals: Sequence[Original]) -> list[Behaviour]:
        return self._behaviours.get(originals, lambda new: observe(self.source, new, self._seed))

    def compare(self, claims: Sequence[Claim]) -> list[Finding]:
        return self._verdicts.get(claims, lambda new: compare(self.target, new))
