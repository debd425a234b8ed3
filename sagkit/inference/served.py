"""Inference by a server alone, with no retrieval and no rewriting."""

from collections.abc import Sequence

from sagkit.generators.drafter import Sampling
from sagkit.generators.server import Server
from sagkit.inference.predictor import Predictor
from sagkit.inference.traces import Trace


def served_traces(server: Server, sources: Sequence[str], sampling: Sampling) -> list[Trace]:
    predictor = Predictor(server, sampling=sampling)
    predictor.warn_truncated(traces := predictor.predict(sources))
    return traces
