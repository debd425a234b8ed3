"""The number of CPU cores, for sizing thread pools."""

import os

_MAX_CORES = 16


def core_count() -> int:
    """The cores that this process may use, up to 16."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_CORES)
