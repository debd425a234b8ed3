"""Differential testing with a cache: a source is explored once, and is then the test of all its translations."""

import hashlib
import json
import re
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import TypeAdapter

from sagkit.core.errors import SagkitError
from sagkit.core.store import Store, cache_folder
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.runner import Runner
from sagkit.execution.differential.comparison import compare
from sagkit.execution.differential.originals import Original
from sagkit.execution.differential.recording import SOURCE_SETTINGS, Behaviour, record
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import UNVERIFIED, Verdict

HELD_OUT_SEEDS = 2**32
# Such a failure may not happen again, so it is not kept.
_MACHINES_FAULT = re.compile(r"over the \w+ limit|as it starts|does not load|[kK]illed|No space|No such file")


@cache
def _adapter() -> TypeAdapter[Behaviour]:
    return TypeAdapter(Behaviour)


class _Packed(NamedTuple):
    behaviour: Behaviour

    def to_bytes(self) -> bytes:
        return zlib.compress(
            json.dumps(_adapter().dump_python(self.behaviour, warnings=False), default=str).encode(), 1
        )

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        return cls(_adapter().validate_python(json.loads(zlib.decompress(stored))))


@cache
def own_digest() -> str:
    """A hash of this package, since any change to it may change what is recorded."""
    files = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _lasting_store() -> Store:
    """A temporary one will do where the cache cannot be written, as in some containers."""
    try:
        (store := Store(cache_folder() / "behaviours.sqlite")).table(int).put([0], [0])
    except (OSError, SagkitError):
        return Store()
    return store


def _with_defaults(original: Original) -> Original:
    return original if original.called == original.function else original._replace(keeps_defaults=True)


def worse(verdict: Verdict, other: Verdict) -> Verdict:
    """The first verdict, unless the other shows a difference that it does not."""
    return max(verdict, other, key=lambda own: 0 if own.passed or own.verdict == UNVERIFIED else 2 - own.at_edges)


class DifferentialTester:
    """Records what source functions do on generated inputs, and compares translations with those records."""

    def __init__(self, source: str, target: str, settings: Execution, seed: int) -> None:
        self.source, self.target, self._seed = Toolchain(source, settings), Toolchain(target, settings), seed
        self.target.cancelled, self._sources = self.source.cancelled, Runner(self.source, SOURCE_SETTINGS)
        self._kept, self._passing = _lasting_store(), Store()
        self._verdicts = self._passing.table(Verdict)

    def _record(self, originals: Sequence[Original], seed: int) -> list[Behaviour]:
        """A record lasts between commands only if its code stands alone, as other files may change."""
        found = dict[Original, _Packed]()
        for store in (self._kept, self._passing):
            own = [original for original in originals if (original.context == Context()) == (store is self._kept)]
            table = store.table(_Packed, self.source.fingerprint, own_digest(), seed)
            packed = table.get(own, lambda new: list(map(_Packed, record(self._sources, new, seed)))) if own else []
            found.update(zip(own, packed, strict=True))
            table.forget(original for original in own if _MACHINES_FAULT.search(found[original].behaviour.skip_reason))
        return [found[original].behaviour for original in originals]

    def record(self, originals: Sequence[Original], *, held_out: bool = False) -> list[Behaviour]:
        """What each source function does. `held_out` inputs are a second sample, for a verdict on a chosen answer."""
        seed, shorter = self._seed + HELD_OUT_SEEDS * held_out, list(map(_with_defaults, originals))
        behaviours = self._record([*originals, *shorter], seed)
        pairs = zip(behaviours, behaviours[len(originals) :], strict=False)
        # If no inputs can be made for a parameter that has a default, it keeps that.
        return [short if full.skip_reason else full for full, short in pairs]

    def _compare(self, comparands: Sequence[Comparand]) -> list[Verdict]:
        keys = [(own.behaviour.original, own.behaviour.space.seed, *own[1:]) for own in comparands]
        by_key = dict(zip(keys, comparands, strict=True))
        return self._verdicts.get(keys, lambda new: compare(self._sources, self.target, [by_key[key] for key in new]))

    def compare(self, comparands: Sequence[Comparand]) -> list[Verdict]:
        """The verdict on each translation. It is `UNVERIFIED` if the evidence is too weak.

        A function whose parameters have defaults is also called without them, which can only show a difference.
        """
        shorter = {
            number: own._replace(behaviour=self._record([short], own.behaviour.space.seed)[0])
            for number, own in enumerate(comparands)
            if (short := _with_defaults(own.behaviour.original)) != own.behaviour.original
        }
        verdicts = self._compare([*comparands, *shorter.values()])
        for number, verdict in zip(shorter, verdicts[len(comparands) :], strict=True):
            verdicts[number] = worse(verdicts[number], verdict)
        return verdicts[: len(comparands)]
