"""Compiling a CPU kernel with numba, so that it takes tensors and runs on torch's threads."""

import threading
from collections.abc import Callable
from typing import Any

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
# Without OpenMP, numba's own thread pool ends the process if two threads enter it.
_one_at_a_time = threading.Lock()
_this_thread = threading.local()


def _array(tensor: Tensor) -> Array:
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` on its first call, and keep the code on disk. Its `prange` loop runs in parallel."""
    try:
        compiled = numba.njit(function, parallel=True, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # No folder for the cache is writable.
        compiled = numba.njit(function, parallel=True, nogil=True, error_model="numpy")

    def run(*arguments: Any) -> None:
        if (threads := torch.get_num_threads()) != getattr(_this_thread, "threads", None):
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            torch.set_num_threads(threads)  # numba's start-up resets the OpenMP that it shares with torch.
            _this_thread.threads = threads
        with _one_at_a_time:
            compiled(*[_array(value) if type(value) is Tensor else value for value in arguments])

    return run
