"""Inference by a server alone, with no retrieval and no rewriting."""

from collections.abc import Sequence

from sagkit.generators.drafter import Sampling
from sagkit.generators.server import Server
from sagkit.inference.config import InferenceConfig
from sagkit.inference.predictor import Predictor
from sagkit.inference.traces import Trace


def served_traces(server: Server, sources: Sequence[str], sampling: Sampling) -> list[Trace]:
    predictor = Predictor(server, sampling=sampling)
    traces = predictor.predict(sources, None, InferenceConfig())
    predictor.warn_truncated(traces)
    return traces
