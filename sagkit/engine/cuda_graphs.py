"""CUDA graph capture and replay, which remove the kernel launch overhead that dominates a small model's step."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch


def uses_cuda_graphs(device: torch.device) -> bool:
    """Return whether to use CUDA graphs. SAGKIT_CUDA_GRAPHS=0 turns them off."""
    return device.type == "cuda" and os.environ.get("SAGKIT_CUDA_GRAPHS") != "0"


@cache
def _stream() -> torch.cuda.Stream:
    """Return the one side stream. cuBLAS keeps a workspace for each stream, so more would waste memory."""
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


@contextmanager
def _side_stream() -> Iterator[None]:
    main = torch.cuda.current_stream()
    _stream().wait_stream(main)
    try:
        with torch.cuda.stream(_stream()):
            yield
    finally:
        main.wait_stream(_stream())


class CudaGraphs:
    """Graphs that share one memory pool, so each must write its results to tensors allocated outside it."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self.warm = False

    def warm_up(self, work: Callable[[], None]) -> None:
        """Run `work` eagerly. That must happen once before any capture, so that the libraries set themselves up."""
        with _side_stream():
            work()
        self.warm = True

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Capture the kernels of `work` without running them, and return a function that replays them."""
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also empty the allocator's cache, which takes longer than the capture.
        with _side_stream():
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        self._graphs.append(graph)
        return graph.replay
